"""Where the patches of images were before Theano 0.7."""

from tinygraph.tensor.nnet.neighbours import Images2Neibs, images2neibs, neibs2images

__all__ = ["Images2Neibs", "images2neibs", "neibs2images"]
