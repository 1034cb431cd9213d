// Labels as the shapes of a GIS: GeoJSON, GeoPackage or Shapefile, in any projection.
#pragma once

#include <set>

#include <dyseg/data/images/codecs/codecs.h>

namespace dyseg {

/// What a shape is burnt as. Pixels outside all shapes are 0.
struct ShapeValues {
  std::string field = {};  ///< Holds a number or a class's name. Without one, every shape is 1.
  std::vector<std::string> class_names = {};
};

/// Gives what gdal_rasterize would on the grid of the file `image`: later shapes cover earlier ones.
std::unique_ptr<Decoder> open_vector_label(const std::string& path, const std::string& image,
                                           const ShapeValues& values);

struct ShapeField {
  std::string name;
  std::set<std::string> values;  ///< At most a few hundred.
};
/// The attributes of a file's shapes. Throws DataFault.
std::vector<ShapeField> fields_of_shapes(const std::string& path);

}  // namespace dyseg
