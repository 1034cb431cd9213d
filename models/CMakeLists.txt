dyseg_add_layer(models segmenters/discriminator.cpp layers.cpp segmenters/pspnet.cpp backbones/resnet.cpp)
