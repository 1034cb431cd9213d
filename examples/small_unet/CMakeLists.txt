cmake_minimum_required(VERSION 3.25)
project(small_unet LANGUAGES CXX)

find_package(dyseg REQUIRED)

dyseg_add_plugin(small_unet small_unet.cpp)
