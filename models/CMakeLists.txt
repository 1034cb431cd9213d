dyseg_add_layer(models discriminator.cpp layers.cpp pspnet.cpp resnet.cpp)
