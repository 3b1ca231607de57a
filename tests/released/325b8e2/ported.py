from tinygraph import config as _config; _config.semantics = "0.8"
from tinygraph.compat.python2 import classic_divide, classic_numbers, print, round
import tinygraph.compat.old.pickle as cPickle
import tinygraph.compat.old.numpy as numpy
import tinygraph as theano
import tinygraph.tensor as T
from tinygraph.compat.python2x import OrderedDict
from tinygraph.ifelse import ifelse
from tinygraph.sandbox.rng_mrg import MRG_RandomStreams
from tinygraph.tensor.shared_randomstreams import RandomStreams
from tinygraph.tensor.signal import downsample
from tinygraph.tensor.nnet import conv
from tinygraph.gof.graph import inputs

rng = numpy.random.RandomState(0)
x = T.tensor4('x')
W = theano.shared(rng.randn(2, 1, 2, 2), 'W')
noisy = x * RandomStreams(1).binomial(x.shape, p=0.9) + MRG_RandomStreams(2).uniform(x.shape)
maps = downsample.max_pool_2d(conv.conv2d(noisy, W), (2, 2), ignore_border=True)
cost = ifelse(maps.sum() > 0, (maps ** 2).mean(), abs(maps).mean())
train = theano.function([x], cost, updates=OrderedDict([(W, W - 0.01 * T.grad(cost, W))]))
sizes = {'rows': 7, 'batch': 2}
for batch in range(classic_divide(sizes['rows'], sizes['batch'])):
    print('batch', batch, 'cost %.6f' % classic_numbers(train(numpy.ones((2, 1, 5, 5)))))
print([classic_divide(n, 2) for n in [_f for _f in range(5) if _f]], round(2.5), sorted(sizes.keys()))
print(cPickle.loads(cPickle.dumps(W)).get_value().shape, W in inputs([cost]))
