"""Stand-ins for classes whose attributes have changed since a release. migrations.py names them."""

from tinygraph.models.variants import StackedDenoisingAutoencoder


class StoredStack(StackedDenoisingAutoencoder):
    """616dea1 stored a stack's layers under their longer names alone."""

    def __setstate__(self, attributes: dict[str, object]) -> None:
        vars(self).update(attributes)
        self.sigmoid_layers = self.hidden_layers
        self.dA_layers = vars(self)["autoencoder_layers"]
        self.logLayer = self.log_layer
        self.__class__ = StackedDenoisingAutoencoder  # type: ignore[assignment]
