#pragma once

#include <dyseg/engine/infer/traced_pass.h>

namespace dyseg {

/// Puts what a model's tiling() says in the place of `trace` and its steps' `reaches`. False if it says nothing.
bool trace_by_hand(const TracedPass& pass, Trace& trace, std::vector<Reach>& reaches);

}  // namespace dyseg
