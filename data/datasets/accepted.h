// Data that is nearly always a mistake stops a job. A user who means it says so in the data set's `accept`.
#pragma once

#include <string>

#include <dyseg/framework/value.h>

namespace dyseg {

enum class Oddity { ShiftedPairs, SharedImages, OtherNormalize, OtherClasses, MisplacedLabels, ObjectNumbers };

/// `dataset` is a data set's config. Throws InputError if it names something that is no Oddity.
bool accepts(const Value& dataset, Oddity oddity);
/// A sentence that says what to write where.
std::string how_to_accept(const std::string& dataset_key, Oddity oddity);

}  // namespace dyseg
