// A volume's axes are matched with those of the body, so that its slices are the same however it is stored. Seen in a
// slice, columns run to the right (in a sagittal one, forwards), and rows run down (in an axial one, backwards).
// The file can only be read and written from its start, so the voxels pass through a disk, where they lie by slice.
#include <algorithm>
#include <numeric>

#include <opencv2/core.hpp>
#include <zlib.h>

#include <dyseg/data/images/cache/decoded_cache.h>
#include <dyseg/data/images/stacks/nifti_header.h>
#include <dyseg/data/images/stacks/stack.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

/// It also reads and writes files that are not compressed.
class GzipFile {
 public:
  GzipFile(const std::string& path, const char* mode) : file_(gzopen(path.c_str(), mode), gzclose) {
    if (!file_) throw Error("cannot open the file");
    gzbuffer(file_.get(), 1 << 17);
  }

  /// Fewer at the end.
  std::string read(size_t count) const {
    std::string bytes(count, '\0');
    bytes.resize(gzfread(bytes.data(), 1, count, file_.get()));
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status != Z_OK) throw Error("its compressed data is {}", status == Z_BUF_ERROR ? "truncated" : "damaged");
    return bytes;
  }
  void skip_to(int64_t offset) const { gzseek(file_.get(), offset, SEEK_SET); }
  void write(const void* bytes, size_t count) const { check_writing(gzfwrite(bytes, 1, count, file_.get()) == count); }
  void finish() { check_writing(gzclose(file_.release()) == Z_OK); }
  bool is_compressed() const { return gzdirect(file_.get()) == 0; }

 private:
  static void check_writing(bool succeeded) {
    if (!succeeded) throw Error("cannot write the file. Is the disk full?");
  }

  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

/// Between the file's planes and the slices.
class Reslicing {
 public:
  Reslicing(const NiftiHeader& header, SlicePlane plane) : size_(header.size) {
    const std::array<int, 3> along = axes_along_body(header.to_space);
    const auto along_body = [&](int direction) {
      return Axis{along[direction], header.to_space(direction, along[direction]) < 0};
    };
    // A lone slice is taken as it lies.
    const auto across =
        static_cast<int>(size_[2] == 1 ? std::ranges::find(along, 2) - along.begin() : 2 - static_cast<int>(plane));
    slices = along_body(across);
    columns = along_body(across == 0 ? 1 : 0);
    rows = along_body(across == 2 ? 1 : 2);
    rows.is_reversed = !rows.is_reversed;
  }

  struct Axis {
    int in_file;
    bool is_reversed;
  };

  int extent(Axis axis) const { return static_cast<int>(size_[axis.in_file]); }
  int64_t position(Axis axis, int64_t index) const { return axis.is_reversed ? extent(axis) - 1 - index : index; }
  size_t slice_voxels() const { return size_t{1} * extent(rows) * extent(columns); }

  /// On the disk a slice keeps the file's order of its two axes. Calls move(voxel on the disk, row) for plane k.
  template <class Move>
  void for_rows_of_plane(int64_t k, const cv::Mat& plane, const Move& move) const {
    if (slices.in_file == 2) return move(k * slice_voxels(), plane);
    for (int i = 0; i < plane.rows; ++i) move(i * slice_voxels() + k * plane.cols, plane.row(i));
  }
  /// A file's plane as for_rows_of_plane() takes it, and back.
  cv::Mat turned_plane(const cv::Mat& plane) const { return slices.in_file == 0 ? cv::Mat(plane.t()) : plane; }
  cv::Size turned_plane_size() const {
    const cv::Size stored(static_cast<int>(size_[0]), static_cast<int>(size_[1]));
    return slices.in_file == 0 ? cv::Size(stored.height, stored.width) : stored;
  }

  cv::Size size_on_disk() const {
    return swaps() ? cv::Size(extent(rows), extent(columns)) : cv::Size(extent(columns), extent(rows));
  }
  cv::Mat from_disk(const cv::Mat& stored) const { return mirrored(swaps() ? cv::Mat(stored.t()) : stored); }
  cv::Mat to_disk(const cv::Mat& slice) const { return swaps() ? cv::Mat(mirrored(slice).t()) : mirrored(slice); }

  Axis slices{}, rows{}, columns{};

 private:
  /// For right, anterior and superior, the file's axis that runs most nearly so.
  static std::array<int, 3> axes_along_body(const cv::Matx34d& to_space) {
    std::array<int, 3> axes{0, 1, 2};
    std::array<int, 3> best = axes;
    double best_fit = -1;
    do {
      double fit = 0;
      for (int i = 0; i < 3; ++i) fit += std::abs(to_space(i, axes[i])) / cv::norm(to_space.col(axes[i]));
      if (fit > best_fit) best = axes;
      best_fit = std::max(fit, best_fit);
    } while (std::ranges::next_permutation(axes).found);
    return best;
  }

  bool swaps() const { return rows.in_file < columns.in_file; }
  cv::Mat mirrored(const cv::Mat& slice) const {
    if (!rows.is_reversed && !columns.is_reversed) return slice;
    cv::Mat result;
    cv::flip(slice, result, !columns.is_reversed ? 0 : rows.is_reversed ? -1 : 1);
    return result;
  }

  std::array<int64_t, 3> size_;
};

size_t bytes_of(const cv::Mat& dense) { return dense.total() * dense.elemSize(); }

/// Holds the whole slice from the first row on.
class SliceDecoder : public Decoder {
 public:
  SliceDecoder(const RasterHeader& of_slice, std::function<cv::Mat()> load) : load_(std::move(load)) {
    header = of_slice;
    window_ = {{0, 0}, header.size};
    seeks = true;
    working_bytes = size_t{4} * header.size.area() * CV_ELEM_SIZE(header.type);
  }

  void narrow_to(const cv::Rect& window) override { window_ = window; }

  void read(cv::Mat& rows) override {
    if (slice_.empty()) slice_ = load_();
    slice_(cv::Rect(window_.x, window_.y, window_.width, rows.rows)).copyTo(rows);
    window_.y += rows.rows;
  }

 private:
  std::function<cv::Mat()> load_;
  cv::Mat slice_;
  cv::Rect window_;
};

class VolumeEncoder : public Encoder {
 public:
  VolumeEncoder(const OutputFile& file, bool compresses, const NiftiHeader& like, const Reslicing& cut,
                const RasterHeader& header, int64_t frames)
      : file_(file.temporary_path(), compresses ? "wb1e" : "wbTe"),
        cut_(cut),
        planes_(like.size[2]),
        slice_(header.size, header.type),
        space_(scratch_space(cut.extent(cut.slices) * bytes_of(slice_))) {
    const std::string start = like.for_result(header.type, frames);
    file_.write(start.data(), start.size());
  }

  void write(const cv::Mat& rows) override {
    for (int y = 0; y < rows.rows; ++y) {
      rows.row(y).copyTo(slice_.row(next_row_));
      if (++next_row_ < slice_.rows) continue;
      next_row_ = 0;
      space_.write(cut_.position(cut_.slices, next_slice_) * bytes_of(slice_), cut_.to_disk(slice_).data,
                   bytes_of(slice_));
      next_slice_ = (next_slice_ + 1) % cut_.extent(cut_.slices);
      if (next_slice_ == 0) write_volume();
    }
  }

  void finish() override { file_.finish(); }

 private:
  void write_volume() const {
    const cv::Mat turned(cut_.turned_plane_size(), slice_.type());
    for (int64_t k = 0; k < planes_; ++k) {
      cut_.for_rows_of_plane(k, turned, [&](size_t voxel, const cv::Mat& row) {
        space_.read(voxel * row.elemSize(), row.data, bytes_of(row));
      });
      file_.write(cut_.turned_plane(turned).data, bytes_of(turned));
    }
  }

  GzipFile file_;
  Reslicing cut_;
  int64_t planes_;
  cv::Mat slice_;
  Decoded space_;
  int next_row_ = 0, next_slice_ = 0;
};

class Volume : public Stack, public std::enable_shared_from_this<Volume> {
 public:
  Volume(std::string path, const GzipFile& file, SlicePlane plane, int64_t wanted_bands)
      : path_(std::move(path)),
        header_(NiftiHeader::parse(file.read(NiftiHeader::kLongest))),
        is_compressed_(file.is_compressed()),
        cut_(header_, plane) {
    is_nifti = true;
    // The fourth axis is meant for time, but the Medical Decathlon and others put modalities there.
    possible_bands = header_.components == 1 && header_.frames <= CV_CN_MAX ? header_.frames : 0;
    frames = possible_bands == wanted_bands && wanted_bands > 0 ? 1 : header_.frames;
    bands_ = header_.frames * header_.components / frames;
    depth = cut_.extent(cut_.slices);
    if (count() > kMostSlices) throw Error("it has {} slices; the limit is {}", count(), kMostSlices);
    if (bands_ > 1 && CV_MAT_CN(header_.type()) > 1) throw Error("it has several components of RGB");
    constexpr double kBestRatio = 1032;  // Of deflate.
    const double stored =
        static_cast<double>(header_.plane_bytes()) * static_cast<double>(header_.size[2] * frames * bands_);
    if (stored + static_cast<double>(header_.data_start) >
        static_cast<double>(InputFile(path_).size()) * (is_compressed_ ? kBestRatio : 1))
      throw Error("it is truncated, or its header is wrong: the file cannot hold {} x {} x {} voxels", header_.size[0],
                  header_.size[1], header_.size[2]);
    locate();
  }

  std::unique_ptr<Decoder> open_slice(int64_t index) const override {
    const RasterHeader slice{{cut_.extent(cut_.columns), cut_.extent(cut_.rows)},
                             bands_ == 1 ? header_.type() : CV_MAKETYPE(header_.type(), static_cast<int>(bands_))};
    return std::make_unique<SliceDecoder>(slice, [self = shared_from_this(), index] { return self->load(index); });
  }

  std::unique_ptr<Encoder> start_result(OutputFile& file, const RasterHeader& header) const override {
    return std::make_unique<VolumeEncoder>(file, is_compressed_, header_, cut_, header, frames);
  }

 private:
  void locate() {
    const auto step = [&](Reslicing::Axis axis) { return cv::norm(header_.to_space.col(axis.in_file)); };
    // Viewers take a file that names no unit to be in millimetres.
    spacing = {step(cut_.columns), step(cut_.rows), step(cut_.slices), header_.unit.empty() ? "mm" : header_.unit};
    const std::array axes{cut_.columns, cut_.rows, cut_.slices};
    auto& found = corners.emplace();
    for (size_t corner = 0; corner < found.size(); ++corner) {
      cv::Vec4d voxel(0, 0, 0, 1);
      for (size_t i = 0; i < axes.size(); ++i)
        voxel[axes[i].in_file] =
            static_cast<double>(cut_.position(axes[i], corner == i + 1 ? cut_.extent(axes[i]) - 1 : 0));
      found[corner] = header_.to_space * voxel;
    }
  }

  size_t slice_bytes() const { return cut_.slice_voxels() * CV_ELEM_SIZE(header_.type()); }

  void decode_into(const Decoded& place) const {
    const GzipFile file(path_, "rbe");
    file.skip_to(header_.data_start);
    for (int64_t volume = 0; volume < frames * bands_; ++volume) {
      for (int64_t k = 0; k < header_.size[2]; ++k) {
        std::string stored = file.read(header_.plane_bytes());
        if (stored.size() < header_.plane_bytes()) throw Error("it is truncated in plane {}", k);
        cut_.for_rows_of_plane(k, cut_.turned_plane(header_.to_samples(stored)), [&](size_t voxel, const cv::Mat& row) {
          place.write(volume * depth * slice_bytes() + voxel * row.elemSize(), row.data, bytes_of(row));
        });
      }
    }
    file.read(1);  // The checksum comes last.
  }

  cv::Mat load(int64_t index) const {
    const auto place =
        decoded_once(fmt::format("{} {}", identity_, cut_.slices.in_file), count() * bands_ * slice_bytes(),
                     IfFull::PushOthersOut, [this](const Decoded& empty) { decode_into(empty); });
    std::vector<cv::Mat> bands(bands_);
    for (int64_t band = 0; band < bands_; ++band) {
      const cv::Mat stored(cut_.size_on_disk(), header_.type());
      const int64_t volume = band * frames + index / depth;
      place->read((volume * depth + cut_.position(cut_.slices, index % depth)) * slice_bytes(), stored.data,
                  slice_bytes());
      bands[band] = cut_.from_disk(stored);
    }
    cv::Mat slice;
    cv::merge(bands, slice);
    return slice;
  }

  std::string path_, identity_ = path_ + identity_of_file(path_);
  NiftiHeader header_;
  bool is_compressed_;
  Reslicing cut_;
  int64_t bands_;
};

}  // namespace

std::shared_ptr<const Stack> open_nifti(const std::string& file, SlicePlane plane, int64_t wanted_bands) {
  return std::make_shared<Volume>(file, GzipFile(file, "rbe"), plane, wanted_bands);
}

}  // namespace dyseg
