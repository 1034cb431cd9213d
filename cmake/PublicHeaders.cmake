# What these declare outside namespace detail is promised to users for good: see docs/formats.md.
set(DYSEG_PUBLIC_HEADERS
  framework/box.h framework/device.h framework/dtype.h framework/error.h framework/exact.h framework/gradcheck.h
  framework/launch.h framework/launch_detail.h framework/module.h framework/op.h framework/op_description.h
  framework/options.h framework/packet.h framework/plugin.h framework/portable.h framework/profiler.h framework/random.h
  framework/registry.h framework/shape.h framework/tensor.h framework/value.h framework/cuda/launch.cuh
  framework/cuda/stream.h
  ops/elementwise.h ops/logits.h ops/loss.h ops/math.h ops/nn.h ops/ops.h ops/optimizer.h ops/shapes.h
  models/layers.h models/model.h
  engine/jobs.h engine/predictor.h)
