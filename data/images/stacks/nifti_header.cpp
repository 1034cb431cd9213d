#include <algorithm>
#include <cstring>
#include <map>
#include <memory>

#include <nifti2_io.h>
#include <opencv2/core.hpp>

#include <dyseg/data/images/stacks/nifti_header.h>
#include <dyseg/data/images/stacks/stack.h>

namespace dyseg {
namespace {

template <class Stored>
void convert(const char* stored, const NiftiHeader& header, const cv::Mat& samples) {
  auto* out = cv::Mat(samples).ptr<float>();
  for (size_t i = 0; i < samples.total(); ++i) {
    Stored value;
    std::memcpy(&value, stored + i * sizeof value, sizeof value);
    out[i] = static_cast<float>(static_cast<double>(value) * header.slope + header.intercept);
  }
}

struct VoxelType {
  int bytes;
  void (*to_float)(const char*, const NiftiHeader&, const cv::Mat&);
};

const VoxelType& voxel_type(int datatype) {
  static const std::map<int, VoxelType> kTypes{{DT_UINT8, {1, convert<uint8_t>}},
                                               {DT_INT8, {1, convert<int8_t>}},
                                               {DT_UINT16, {2, convert<uint16_t>}},
                                               {DT_INT16, {2, convert<int16_t>}},
                                               {DT_UINT32, {4, convert<uint32_t>}},
                                               {DT_INT32, {4, convert<int32_t>}},
                                               {DT_UINT64, {8, convert<uint64_t>}},
                                               {DT_INT64, {8, convert<int64_t>}},
                                               {DT_FLOAT32, {4, convert<float>}},
                                               {DT_FLOAT64, {8, convert<double>}},
                                               {DT_RGB24, {3, nullptr}}};
  if (!kTypes.contains(datatype))
    throw Error("its voxels, of NIfTI's type {}, are not real numbers or RGB. Convert it", datatype);
  return kTypes.at(datatype);
}

/// As nibabel has it: the sform, else the qform, else the spacing alone.
template <class Header>
cv::Matx34d affine_of(const Header& h) {
  cv::Matx34d affine;
  const nifti_dmat44 turned =
      nifti_quatern_to_dmat44(h.quatern_b, h.quatern_c, h.quatern_d, h.qoffset_x, h.qoffset_y, h.qoffset_z, h.pixdim[1],
                              h.pixdim[2], h.pixdim[3], h.pixdim[0] < 0 ? -1 : 1);
  for (int i = 0; i < 3; ++i) {
    const auto* row = i == 0 ? h.srow_x : i == 1 ? h.srow_y : h.srow_z;
    const double step = h.pixdim[i + 1] == 0 ? 1 : std::abs(h.pixdim[i + 1]);
    for (int j = 0; j < 4; ++j)
      affine(i, j) = h.sform_code > 0 ? row[j] : h.qform_code > 0 ? turned.m[i][j] : i == j ? step : 0;
  }
  if (!cv::checkRange(affine, true, nullptr, -1e15, 1e15) || cv::determinant(affine.get_minor<3, 3>(0, 0)) == 0)
    throw Error("its affine does not span a volume. Correct its sform or qform");
  return affine;
}

/// By axis, from 1.
template <class Header>
std::array<int64_t, 8> sizes_of(const Header& h) {
  if (h.dim[0] < 2 || h.dim[0] > 7) throw Error("its NIfTI header counts {} axes", int64_t{h.dim[0]});
  std::array<int64_t, 8> sizes{};
  for (int axis = 1; axis < 8; ++axis) {
    sizes[axis] = axis <= h.dim[0] ? h.dim[axis] : 1;
    const int64_t most = axis > 5 ? 1 : axis == 5 ? CV_CN_MAX : Stack::kMostSlices;
    if (sizes[axis] < 1 || sizes[axis] > most)
      throw Error("its axis {} has {} voxels; the limit is {}", axis, sizes[axis], most);
  }
  return sizes;
}

template <class Header>
NiftiHeader parse_as(const std::string& head, bool is_swapped, void (*swap)(Header*)) {
  if (head.size() < sizeof(Header)) throw Error("it is truncated within its NIfTI header");
  Header h;
  std::memcpy(&h, head.data(), sizeof h);
  if (is_swapped) swap(&h);
  if (h.magic[0] != 'n' || h.magic[1] != '+') throw Error("it is no NIfTI file that holds its voxels. Save it as .nii");
  const std::array<int64_t, 8> sizes = sizes_of(h);
  const auto start = static_cast<double>(h.vox_offset);
  if (!(start >= 0 && start <= 1 << 30)) throw Error("its voxels would start at byte {}", start);
  const bool scales = std::isfinite(h.scl_slope) && h.scl_slope != 0;
  const int unit = XYZT_TO_SPACE(h.xyzt_units);
  NiftiHeader header{std::string(reinterpret_cast<const char*>(&h), sizeof h),
                     is_swapped,
                     {sizes[1], sizes[2], sizes[3]},
                     sizes[4],
                     sizes[5],
                     std::max(static_cast<int64_t>(start), int64_t{sizeof h + 4}),
                     h.datatype,
                     voxel_type(h.datatype).bytes,
                     scales ? h.scl_slope : 1.0,
                     scales && std::isfinite(h.scl_inter) ? h.scl_inter : 0.0,
                     affine_of(h),
                     unit == NIFTI_UNITS_METER    ? "m"
                     : unit == NIFTI_UNITS_MM     ? "mm"
                     : unit == NIFTI_UNITS_MICRON ? "um"
                                                  : ""};
  const int64_t largest_plane = std::max({sizes[1] * sizes[2], sizes[1] * sizes[3], sizes[2] * sizes[3]});
  if (largest_plane * std::max(header.voxel_bytes, 4) > NiftiHeader::kMostPlaneBytes)
    throw Error("a plane of it has {} voxels; the limit is {} bytes", largest_plane, NiftiHeader::kMostPlaneBytes);
  return header;
}

template <class Header>
std::string result_as(const std::string& bytes, int type, int64_t volumes) {
  Header h;
  std::memcpy(&h, bytes.data(), sizeof h);
  h.datatype = type == CV_8UC3 ? DT_RGB24 : type == CV_16U ? DT_UINT16 : DT_UINT8;
  h.bitpix = static_cast<int16_t>(8 * CV_ELEM_SIZE(type));
  h.dim[0] = std::min<int16_t>(static_cast<int16_t>(h.dim[0]), volumes > 1 ? 4 : 3);
  for (auto axis = h.dim[0] + 1; axis < 8; ++axis) h.dim[axis] = 1;
  h.vox_offset = sizeof h + 4;
  h.scl_slope = 1;
  h.scl_inter = h.cal_min = h.cal_max = h.intent_p1 = h.intent_p2 = h.intent_p3 = 0;
  h.intent_code = NIFTI_INTENT_NONE;
  // They describe the image, and may name a patient.
  std::ranges::fill(h.descrip, 0);
  std::ranges::fill(h.aux_file, 0);
  std::ranges::fill(h.intent_name, 0);
  if constexpr (std::is_same_v<Header, nifti_1_header>) std::ranges::fill(h.db_name, 0);
  return std::string(reinterpret_cast<const char*>(&h), sizeof h) + std::string(4, '\0');  // No extension follows.
}

}  // namespace

NiftiHeader NiftiHeader::parse(const std::string& head) {
  uint32_t length = 0;
  std::memcpy(&length, head.data(), std::min(head.size(), sizeof length));
  for (const bool is_swapped : {false, true}) {
    const uint32_t own = is_swapped ? __builtin_bswap32(length) : length;
    if (own == sizeof(nifti_1_header)) return parse_as(head, is_swapped, nifti_swap_as_nifti1);
    if (own == sizeof(nifti_2_header)) return parse_as(head, is_swapped, nifti_swap_as_nifti2);
  }
  throw Error("it does not start with a NIfTI header");
}

std::string NiftiHeader::for_result(int type, int64_t volumes) const {
  return (bytes.size() == sizeof(nifti_1_header) ? result_as<nifti_1_header> : result_as<nifti_2_header>)(bytes, type,
                                                                                                          volumes);
}

int NiftiHeader::type() const {
  if (datatype == DT_RGB24) return CV_8UC3;
  if (slope != 1 || intercept != 0) return CV_32F;
  return datatype == DT_UINT8 ? CV_8U : datatype == DT_UINT16 ? CV_16U : CV_32F;
}

cv::Mat NiftiHeader::to_samples(std::string& stored) const {
  if (is_swapped && voxel_bytes % 2 == 0) nifti_swap_Nbytes(size[0] * size[1], voxel_bytes, stored.data());
  cv::Mat samples(static_cast<int>(size[1]), static_cast<int>(size[0]), type());
  if (type() == CV_32F) {
    voxel_type(datatype).to_float(stored.data(), *this, samples);
  } else {
    std::memcpy(samples.data, stored.data(), stored.size());
  }
  return samples;
}

}  // namespace dyseg
