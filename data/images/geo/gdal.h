// GDAL, which is loaded when a file first needs it. Its C interface is stable, so these declarations serve every
// release from 3.4 on, and building dyseg needs none of its hundred packages.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <dyseg/data/images/codecs/codecs.h>

// NOLINTBEGIN(readability-identifier-naming)
namespace dyseg::gdal {

using Handle = void*;
using Words = const char* const*;
using Transformer = int (*)(void* state, int backwards, int count, double* x, double* y, double* z, int* succeeded);

struct Envelope {
  double least_x, most_x, least_y, most_y;
};
struct ColorEntry {
  int16_t red, green, blue, alpha;
};

enum DataType { kByte = 1, kUInt16 = 2, kFloat32 = 6 };
enum OpenFlags : unsigned { kRaster = 0x02, kVector = 0x04, kVerbose = 0x40 };
constexpr int kRead = 0, kFailure = 3, kAlphaBand = 6;

void GDALAllRegister();
void GDALSetCacheMax64(int64_t bytes);
void CPLQuietErrorHandler(int kind, int number, const char* message);
void CPLPushErrorHandler(decltype(&CPLQuietErrorHandler) handler);
void CPLPopErrorHandler();
void CPLErrorReset();
int CPLGetLastErrorType();
const char* CPLGetLastErrorMsg();
void VSIFree(void* memory);
uint8_t* VSIGetMemFileBuffer(const char* name, uint64_t* bytes, int takes_it);

Handle GDALOpenEx(const char* name, unsigned flags, Words drivers, Words options, Words siblings);
Handle GDALGetDriverByName(const char* name);
Handle GDALCreate(Handle driver, const char* name, int width, int height, int bands, int type, Words options);
void GDALClose(Handle dataset);
int GDALGetRasterXSize(Handle dataset);
int GDALGetRasterYSize(Handle dataset);
int GDALGetRasterCount(Handle dataset);
Handle GDALGetRasterBand(Handle dataset, int number);
int GDALGetRasterDataType(Handle band);
int GDALDataTypeIsComplex(int type);
void GDALGetBlockSize(Handle band, int* width, int* height);
double GDALGetRasterNoDataValue(Handle band, int* has_one);
int GDALGetRasterColorInterpretation(Handle band);
Handle GDALGetRasterColorTable(Handle band);
int GDALGetColorEntryCount(Handle table);
const ColorEntry* GDALGetColorEntry(Handle table, int index);
int GDALGetGeoTransform(Handle dataset, double* transform);
int GDALSetGeoTransform(Handle dataset, double* transform);
int GDALInvGeoTransform(double* transform, double* inverse);
Handle GDALGetSpatialRef(Handle dataset);
int GDALSetSpatialRef(Handle dataset, Handle system);
int GDALDatasetRasterIOEx(Handle dataset, int direction, int left, int top, int width, int height, void* pixels,
                          int pixels_width, int pixels_height, int type, int bands, int* band_numbers,
                          int64_t pixel_step, int64_t row_step, int64_t band_step, void* more);
int GDALRasterizeGeometries(Handle dataset, int bands, int* band_numbers, int count, Handle* geometries,
                            Transformer transformer, void* state, double* values, Words options, void* progress,
                            void* progress_state);

int GDALDatasetGetLayerCount(Handle dataset);
Handle GDALDatasetGetLayer(Handle dataset, int index);
const char* OGR_L_GetName(Handle layer);
int OGR_L_GetGeomType(Handle layer);
Handle OGR_L_GetSpatialRef(Handle layer);
Handle OGR_L_GetLayerDefn(Handle layer);
int64_t OGR_L_GetFeatureCount(Handle layer, int force);
void OGR_L_SetSpatialFilter(Handle layer, Handle geometry);
void OGR_L_SetSpatialFilterRect(Handle layer, double least_x, double least_y, double most_x, double most_y);
void OGR_L_ResetReading(Handle layer);
Handle OGR_L_GetNextFeature(Handle layer);
int OGR_FD_GetFieldCount(Handle definition);
Handle OGR_FD_GetFieldDefn(Handle definition, int index);
const char* OGR_Fld_GetNameRef(Handle field);
int64_t OGR_F_GetFID(Handle feature);
const char* OGR_F_GetFieldAsString(Handle feature, int field);
Handle OGR_F_StealGeometry(Handle feature);
void OGR_F_Destroy(Handle feature);
int OGR_G_Transform(Handle geometry, Handle transformation);
void OGR_G_GetEnvelope(Handle geometry, Envelope* envelope);
void OGR_G_DestroyGeometry(Handle geometry);
int OSRIsSame(Handle system, Handle other);
Handle OCTNewCoordinateTransformation(Handle from, Handle to);
void OCTDestroyCoordinateTransformation(Handle transformation);
int OCTTransformBounds(Handle transformation, double least_x, double least_y, double most_x, double most_y,
                       double* new_least_x, double* new_least_y, double* new_most_x, double* new_most_y, int points);
// NOLINTEND(readability-identifier-naming)

/// Throws Error, which names the package, if GDAL is not installed.
void* function_named(const char* name);
#define DYSEG_GDAL(function) \
  reinterpret_cast<decltype(&::dyseg::gdal::function)>(::dyseg::gdal::function_named(#function))

using Owned = std::unique_ptr<void, void (*)(void*)>;

/// While it lives, GDAL keeps this thread's messages instead of printing them.
class Calls {
 public:
  Calls();
  ~Calls() { pop_(); }
  Calls(const Calls&) = delete;
  Calls& operator=(const Calls&) = delete;

  /// Throws Error with GDAL's message.
  static void check(bool succeeded);
  static bool has_failed() { return DYSEG_GDAL(CPLGetLastErrorType)() >= kFailure; }

 private:
  void (*pop_)() = DYSEG_GDAL(CPLPopErrorHandler);
};

/// With none but these drivers, or with any if there are none. Within Calls.
Owned open(const std::string& path, OpenFlags kind, std::vector<const char*> drivers);

}  // namespace dyseg::gdal

namespace dyseg {

/// JPEG 2000 or VRT.
std::unique_ptr<Decoder> open_with_gdal(const std::string& path);

}  // namespace dyseg
