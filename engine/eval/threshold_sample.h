// Labellers differ in how wide they draw, so a few validation images put a threshold some tenths of the area off. Some
// training images join them. Where a model has learnt those by heart, their area hardly moves with the threshold.
#pragma once

#include <dyseg/data/check/survey.h>

namespace dyseg {

/// How many pixels of the training set join so many of the validation set.
double pixels_joining(double val_pixels);
/// An even draw of that size. Null if it would be empty.
std::shared_ptr<const Dataset> threshold_sample(const Dataset& train, const Survey& of_train, const Survey& of_val);

}  // namespace dyseg
