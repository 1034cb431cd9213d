dyseg_add_layer(models layers.cpp pspnet.cpp resnet_vd.cpp)
