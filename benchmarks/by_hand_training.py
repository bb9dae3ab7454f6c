"""What somebody would write with Keras and scikit-learn for each phase of training and labelling.

python benchmarks/by_hand_training.py JOB ARGUMENT ...

The networks are edgecls's own, and TensorFlow is set up as edgecls sets it, so only the code
around them differs.
"""

import sys

import numpy as np

from edgecls.preprocessing.spec import InputSpec
from edgecls_train.architectures import ARCHITECTURES
from edgecls_train.backbones import load_weights
from edgecls_train.backend import keras, layers, tf
from edgecls_train.search.bodies import Bodies


def backbone(side):
    return Bodies(load_weights(["mobilenetv4"])).build(
        "mobilenetv4", (side, side, 3), ["conv_head"]
    )


def photos(folder, side, **options):
    return keras.utils.image_dataset_from_directory(
        folder, image_size=(side, side), verbose=False, **options
    )


def decode(folder, side):
    return np.concatenate([batch for batch, _ in photos(folder, side, shuffle=False)])


def features(network, folder):
    return network.predict(photos(folder, network.input_shape[1], shuffle=False), verbose=0)


def held_out_answers(rows, targets):
    from sklearn.linear_model import RidgeClassifierCV
    from sklearn.preprocessing import scale

    strengths = len(rows) * np.array([0.01, 0.03, 0.1, 0.3, 1, 3, 10])
    head = RidgeClassifierCV(strengths, class_weight="balanced", store_cv_results=True)
    return head.fit(scale(rows), targets).cv_results_


def unfamiliarity(rows, targets):
    from sklearn.covariance import LedoitWolf
    from sklearn.preprocessing import normalize

    rows = normalize(rows)
    means = np.array([rows[targets == each].mean(axis=0) for each in np.unique(targets)])
    covariance = LedoitWolf(assume_centered=True).fit(rows - means[targets])
    return np.min([covariance.mahalanobis(rows - mean) for mean in means], axis=0)


def fine_tune(folder, side, epochs):
    data, body = photos(folder, side), backbone(side)
    for number, layer in enumerate(layer for layer in body.layers if layer.weights):
        layer.trainable = number >= 2 and not isinstance(layer, layers.DepthwiseConv2D)
    vary = keras.Sequential([layers.RandomFlip("horizontal"), layers.RandomZoom((-0.5, 0))])
    model = keras.Model(body.input, layers.Dense(len(data.class_names), "softmax")(*body.outputs))
    model.compile(keras.optimizers.Adam(1e-5), "sparse_categorical_crossentropy", jit_compile=False)
    varied = data.cache().map(lambda x, y: (vary(x, training=True), y)).prefetch(2)
    model.fit(varied, epochs=epochs, verbose=0)


def from_scratch(architecture, folder, side, epochs, out):
    pictures = tf.keras.preprocessing.image.ImageDataGenerator(
        rescale=1 / 255,
        shear_range=10,
        zoom_range=0.2,
        horizontal_flip=True,
        validation_split=0.1,
    )
    size, design = (int(side), int(side)), ARCHITECTURES[architecture]
    training, validation = (
        pictures.flow_from_directory(folder, size, batch_size=design.recipe.batch_size, subset=each)
        for each in ("training", "validation")
    )
    spec = InputSpec(*size, 3)
    model = design.model(architecture, spec, training.num_classes, layers.Identity())
    model.compile("adam", "categorical_crossentropy", metrics=["accuracy"])
    model.fit(training, validation_data=validation, epochs=int(epochs), verbose=0)
    model.save(out)


def similar_photos(folder):
    """What a labelling page needs: each photo's nearest neighbours."""
    from sklearn.decomposition import PCA
    from sklearn.neighbors import NearestNeighbors

    rows = backbone(224).predict(photos(folder, 224, labels=None, shuffle=False), verbose=0)
    points = PCA(min(256, len(rows))).fit_transform(rows)
    return NearestNeighbors(n_neighbors=24, metric="cosine").fit(points).kneighbors()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
