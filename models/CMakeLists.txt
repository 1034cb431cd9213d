# Every file here is built, so a new model needs no entry.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
dyseg_add_layer(models ${sources})
