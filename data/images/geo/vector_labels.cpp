#include <algorithm>
#include <array>

#include <dyseg/data/images/cache/file_facts.h>
#include <dyseg/data/images/files/file_format.h>
#include <dyseg/data/images/geo/gdal.h>
#include <dyseg/data/images/geo/vector_labels.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

using gdal::Calls;
using gdal::Handle;
using gdal::Owned;

/// One file often holds the shapes of many images, so it stays open.
class Layer {
 public:
  static std::shared_ptr<Layer> of(const std::string& path) {
    static FileFacts<std::shared_ptr<Layer>> layers(4);
    return layers.get(path, "", [&] { return std::make_shared<Layer>(path); });
  }

  explicit Layer(const std::string& path)
      : dataset_(gdal::open(path, gdal::kVector, {"GeoJSON", "GPKG", "ESRI Shapefile"})) {
    constexpr int kWithoutGeometry = 100;  // As the table in which QGIS keeps styles.
    std::vector<std::string> names;
    for (int i = 0; i < DYSEG_GDAL(GDALDatasetGetLayerCount)(dataset_.get()); ++i) {
      Handle layer = DYSEG_GDAL(GDALDatasetGetLayer)(dataset_.get(), i);
      if (DYSEG_GDAL(OGR_L_GetGeomType)(layer) == kWithoutGeometry) continue;
      handle = layer;
      names.emplace_back(DYSEG_GDAL(OGR_L_GetName)(layer));
    }
    if (names.size() != 1)
      throw Error(
          "it has {} layers of shapes ({}), and not one. Save the labels' alone, as by: ogr2ogr out.gpkg FILE LAYER",
          names.size(), join(names, 10));
    Handle definition = DYSEG_GDAL(OGR_L_GetLayerDefn)(handle);
    for (int i = 0; i < DYSEG_GDAL(OGR_FD_GetFieldCount)(definition); ++i)
      fields.emplace_back(DYSEG_GDAL(OGR_Fld_GetNameRef)(DYSEG_GDAL(OGR_FD_GetFieldDefn)(definition, i)));
  }

  /// Those that meet `near`, or all.
  template <class Visit>
  void for_each_feature(const std::optional<gdal::Envelope>& near, const Visit& visit) {
    DYSEG_GDAL(OGR_L_SetSpatialFilter)(handle, nullptr);
    if (near) DYSEG_GDAL(OGR_L_SetSpatialFilterRect)(handle, near->least_x, near->least_y, near->most_x, near->most_y);
    DYSEG_GDAL(OGR_L_ResetReading)(handle);
    DYSEG_GDAL(CPLErrorReset)();
    while (const Owned feature{DYSEG_GDAL(OGR_L_GetNextFeature)(handle), DYSEG_GDAL(OGR_F_Destroy)}) {
      Calls::check(!Calls::has_failed());
      visit(feature.get());
    }
    Calls::check(!Calls::has_failed());
  }

  std::mutex mutex;
  Handle handle = nullptr;
  std::vector<std::string> fields;

 private:
  Owned dataset_;
};

std::string text_in(Handle feature, int field) {
  return std::string(trim(DYSEG_GDAL(OGR_F_GetFieldAsString)(feature, field)));
}

/// From the map to the pixels of a band of rows. As in GDAL, the band's top is taken off last, so that it rounds alike.
struct ToPixels {
  static int apply(void* state, int /*backwards*/, int count, double* x, double* y, double* /*z*/, int* succeeded) {
    const auto& [m, top] = *static_cast<const ToPixels*>(state);
    for (int i = 0; i < count; ++i) {
      const double column = m[0] + x[i] * m[1] + y[i] * m[2];
      y[i] = m[3] + x[i] * m[4] + y[i] * m[5] - top;
      x[i] = column;
      succeeded[i] = 1;
    }
    return 1;
  }

  std::array<double, 6> matrix;
  double top = 0;
};

gdal::Envelope transformed(const gdal::Envelope& box, const std::array<double, 6>& matrix) {
  std::array x{box.least_x, box.least_x, box.most_x, box.most_x};
  std::array y{box.least_y, box.most_y, box.least_y, box.most_y};
  std::array<int, 4> succeeded{};
  ToPixels state{matrix};
  ToPixels::apply(&state, 0, 4, x.data(), y.data(), nullptr, succeeded.data());
  return {std::ranges::min(x), std::ranges::max(x), std::ranges::min(y), std::ranges::max(y)};
}

class VectorLabel : public Decoder {
 public:
  VectorLabel(const std::string& path, const std::string& image, ShapeValues values)
      : layer_(Layer::of(path)),
        image_(reading(image, [&] { return gdal::open(image, gdal::kRaster, {}); })),
        values_(std::move(values)) {
    header.size = {DYSEG_GDAL(GDALGetRasterXSize)(image_.get()), DYSEG_GDAL(GDALGetRasterYSize)(image_.get())};
    header.type = CV_16U;
    // Without a place, the shapes are in pixels, as QuPath's are.
    if (DYSEG_GDAL(GDALGetGeoTransform)(image_.get(), to_map_.data()) != 0) to_map_ = {0, 1, 0, 0, 0, 1};
    if (DYSEG_GDAL(GDALInvGeoTransform)(to_map_.data(), to_pixels_.matrix.data()) == 0)
      throw Error("the georeference of {} gives its pixels no area", image);
    band_rows_ = std::clamp((1 << 21) / header.size.width, 1, header.size.height);
    constexpr size_t kMostShapeBytes = 128 << 20;  // A larger file holds the shapes of many images.
    working_bytes = size_t{6} * band_rows_ * header.size.width + std::min(4 * InputFile(path).size(), kMostShapeBytes);
    const auto found = std::ranges::find(layer_->fields, lower_case(values_.field), lower_case);
    if (found != layer_->fields.end()) field_ = static_cast<int>(found - layer_->fields.begin());
  }

  void read(cv::Mat& rows) override {
    const Calls calls;
    if (band_.empty()) load_shapes();
    for (int y = 0; y < rows.rows; ++y, ++next_row_) {
      if (next_row_ % band_rows_ == 0) burn_band();
      band_.row(next_row_ % band_rows_).copyTo(rows.row(y));
    }
  }

 private:
  struct Shape {
    int64_t number;
    Owned geometry;
    double value, top, bottom;
  };

  double value_of(Handle feature) const {
    if (values_.field.empty()) return 1;
    if (!field_)
      throw Error("its shapes have no field '{}'. They have: {}. Set label_field to one", values_.field,
                  join(layer_->fields, 20));
    const std::string text = text_in(feature, *field_);
    const auto& names = values_.class_names;
    if (const auto named = std::ranges::find(names, text); named != names.end())
      return static_cast<double>(named - names.begin());
    const double number = parse_number(text).value_or(-1);
    if (number >= 0 && number <= UINT16_MAX && number == std::floor(number)) return number;
    throw Error("shape {} has {} '{:.40}', which is neither in class_names nor a whole number from 0 to 65535",
                DYSEG_GDAL(OGR_F_GetFID)(feature), values_.field, text);
  }

  void load_shapes() {
    const std::lock_guard lock(layer_->mutex);
    Handle own_system = DYSEG_GDAL(OGR_L_GetSpatialRef)(layer_->handle);
    Handle image_system = DYSEG_GDAL(GDALGetSpatialRef)(image_.get());
    const auto transformation = [&](Handle from, Handle to) {
      const bool differ = from != nullptr && to != nullptr && DYSEG_GDAL(OSRIsSame)(from, to) == 0;
      Owned made(differ ? DYSEG_GDAL(OCTNewCoordinateTransformation)(from, to) : nullptr,
                 DYSEG_GDAL(OCTDestroyCoordinateTransformation));
      Calls::check(!differ || made != nullptr);
      return made;
    };
    const Owned to_image = transformation(own_system, image_system);
    const double width = header.size.width;
    const double height = header.size.height;
    layer_->for_each_feature(surroundings(transformation(image_system, own_system)), [&](Handle feature) {
      const int64_t number = DYSEG_GDAL(OGR_F_GetFID)(feature);
      Owned geometry(DYSEG_GDAL(OGR_F_StealGeometry)(feature), DYSEG_GDAL(OGR_G_DestroyGeometry));
      if (!geometry) return;
      if (to_image && DYSEG_GDAL(OGR_G_Transform)(geometry.get(), to_image.get()) != 0)
        throw Error("shape {} cannot be brought into the image's projection", number);
      gdal::Envelope box{};
      DYSEG_GDAL(OGR_G_GetEnvelope)(geometry.get(), &box);
      box = transformed(box, to_pixels_.matrix);
      if (box.most_x >= 0 && box.least_x <= width && box.most_y >= 0 && box.least_y <= height)
        shapes_.push_back({number, std::move(geometry), value_of(feature), box.least_y, box.most_y});
    });
    std::ranges::stable_sort(shapes_, {}, &Shape::number);  // A spatial index has an order of its own.
    DYSEG_GDAL(OGR_L_SetSpatialFilter)(layer_->handle, nullptr);
    if (shapes_.empty() && DYSEG_GDAL(OGR_L_GetFeatureCount)(layer_->handle, 1) > 0)
      remarks.emplace_back(
          "None of a label's shapes lies on its image, which is then all class 0. Is their projection right?");
    if (own_system == nullptr && image_system != nullptr)
      remarks.emplace_back("A label's shapes name no projection, so they are taken to be in their image's.");
  }

  /// Of the image, in the shapes' system. The margin is for long edges, which are straight in only one of the two.
  std::optional<gdal::Envelope> surroundings(const Owned& to_shapes) const {
    const double margin = std::max(header.size.width, header.size.height) / 2.0;
    const gdal::Envelope box =
        transformed({-margin, header.size.width + margin, -margin, header.size.height + margin}, to_map_);
    if (!to_shapes) return box;
    constexpr int kPointsOnASide = 21;
    gdal::Envelope there{};
    const bool is_known = DYSEG_GDAL(OCTTransformBounds)(to_shapes.get(), box.least_x, box.least_y, box.most_x,
                                                         box.most_y, &there.least_x, &there.least_y, &there.most_x,
                                                         &there.most_y, kPointsOnASide) != 0;
    return is_known && there.least_x < there.most_x ? std::optional(there) : std::nullopt;
  }

  void burn_band() {
    band_.create(std::min(band_rows_, header.size.height - next_row_), header.size.width, CV_16U);
    std::vector<Handle> geometries;
    std::vector<double> values;
    for (const Shape& shape : shapes_) {
      if (shape.bottom < next_row_ - 1 || shape.top > next_row_ + band_.rows + 1) continue;
      geometries.push_back(shape.geometry.get());
      values.push_back(shape.value);
    }
    const Owned canvas(DYSEG_GDAL(GDALCreate)(DYSEG_GDAL(GDALGetDriverByName)("MEM"), "", band_.cols, band_.rows, 1,
                                              gdal::kUInt16, nullptr),
                       DYSEG_GDAL(GDALClose));
    Calls::check(canvas != nullptr);
    int only_band = 1;
    to_pixels_.top = next_row_;
    const std::string in_one_piece = fmt::format("CHUNKYSIZE={}", band_.rows);
    const std::array<const char*, 3> options{in_one_piece.c_str(), "OPTIM=RASTER", nullptr};
    Calls::check(DYSEG_GDAL(GDALRasterizeGeometries)(canvas.get(), 1, &only_band, static_cast<int>(geometries.size()),
                                                     geometries.data(), ToPixels::apply, &to_pixels_, values.data(),
                                                     options.data(), nullptr, nullptr) == 0);
    Calls::check(DYSEG_GDAL(GDALDatasetRasterIOEx)(canvas.get(), gdal::kRead, 0, 0, band_.cols, band_.rows, band_.data,
                                                   band_.cols, band_.rows, gdal::kUInt16, 1, nullptr, 0, 0, 0,
                                                   nullptr) == 0);
  }

  std::shared_ptr<Layer> layer_;
  Owned image_;
  ShapeValues values_;
  std::optional<int> field_;
  std::array<double, 6> to_map_{};
  ToPixels to_pixels_{};
  std::vector<Shape> shapes_;
  int band_rows_, next_row_ = 0;
  cv::Mat band_;
};

}  // namespace

std::unique_ptr<Decoder> open_vector_label(const std::string& path, const std::string& image,
                                           const ShapeValues& values) {
  if (image.empty()) throw Error("it holds shapes, which can only be the label of an image");
  const Calls calls;
  return std::make_unique<VectorLabel>(path, image, values);
}

std::vector<ShapeField> fields_of_shapes(const std::string& path) {
  constexpr size_t kMostValues = 300;
  return reading(path, [&] {
    const Calls calls;
    const auto layer = Layer::of(path);
    const std::lock_guard lock(layer->mutex);
    std::vector<ShapeField> fields;
    for (const std::string& name : layer->fields) fields.push_back({name, {}});
    layer->for_each_feature(std::nullopt, [&](Handle feature) {
      for (size_t i = 0; i < fields.size(); ++i) {
        if (fields[i].values.size() < kMostValues) fields[i].values.insert(text_in(feature, static_cast<int>(i)));
      }
    });
    return fields;
  });
}

}  // namespace dyseg
