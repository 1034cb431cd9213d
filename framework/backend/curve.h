#pragma once

namespace dyseg {

/// The activations besides ReLU with which a convolution's result may be finished.
enum class Curve : unsigned char { None, Relu6, HardSwish, Gelu };

}  // namespace dyseg
