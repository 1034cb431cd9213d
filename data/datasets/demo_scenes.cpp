#include <algorithm>
#include <cmath>
#include <vector>

#include <opencv2/imgproc.hpp>

#include <dyseg/data/datasets/demo_scenes.h>
#include <dyseg/data/images/image_file.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/random.h>
#include <dyseg/framework/support/files.h>

namespace dyseg {
namespace {

enum Class { kSky, kField, kRoad, kTree, kHouse, kSign, kIgnored = 255 };
constexpr const char* kClassNames = "sky\nfield\nroad\ntree\nhouse\nsign\n";

using Outline = std::vector<cv::Point2d>;

Outline box(double left, double top, double right, double bottom) {
  return {{left, top}, {right, top}, {right, bottom}, {left, bottom}};
}

class Scene {
 public:
  explicit Scene(RandomKey key)
      : random_(key),
        width_(random_.uniform(176, 240)),
        height_(random_.uniform(128, 168)),
        horizon_(height_ * random_.uniform(0.3, 0.55)),
        image_(static_cast<int>(height_), static_cast<int>(width_), CV_8UC3),
        label_(image_.size(), CV_8U) {
    draw_land();
    std::vector<double> distances(random_.integer(3, 6));
    for (double& nearness : distances) nearness = random_.uniform(0.1, 0.8);
    std::sort(distances.begin(), distances.end());
    for (const double nearness : distances) draw_object(nearness);
    if (random_.chance(0.6)) draw_sign();
    if (random_.chance(0.4)) paint(blob(anywhere(), random_.uniform(8, 18)), vary({235, 232, 225}, 10), kIgnored);
    add_light_and_noise(key.derive("noise"));
  }

  const cv::Mat& image() const { return image_; }
  const cv::Mat& label() const { return label_; }

 private:
  cv::Scalar vary(cv::Scalar color, double amount) {
    for (int c = 0; c < 3; ++c) color[c] += random_.uniform(-amount, amount);
    return color;
  }

  cv::Point2d anywhere() {
    const double x = random_.uniform(0, width_);
    return {x, random_.uniform(0, height_)};
  }

  Outline blob(cv::Point2d centre, double radius, int corners = 12, double roughness = 0.15) {
    Outline outline;
    for (int i = 0; i < corners; ++i) {
      const double angle = 2 * CV_PI * i / corners;
      outline.push_back(centre + cv::Point2d(std::cos(angle), std::sin(angle)) * radius *
                                     random_.uniform(1 - roughness, 1 + roughness));
    }
    return outline;
  }

  void paint(const Outline& outline, const cv::Scalar& color, Class id) {
    const std::vector<std::vector<cv::Point>> polygon{{outline.begin(), outline.end()}};
    cv::fillPoly(image_, polygon, color, cv::LINE_AA);
    cv::fillPoly(label_, polygon, id);
  }

  void draw_land() {
    const cv::Scalar sky = random_.chance(0.7) ? cv::Scalar(130, 180, 230) : cv::Scalar(215, 175, 160);
    paint(box(-1, -1, width_ + 1, height_ + 1), vary(sky, 22), kSky);
    Outline field{{width_ + 1, height_ + 1}, {-1, height_ + 1}};
    for (int i = 0; i <= 6; ++i) field.emplace_back((width_ + 2) * i / 6 - 1, horizon_ - random_.uniform(0, 14));
    paint(field, vary(random_.chance(0.6) ? cv::Scalar(115, 165, 75) : cv::Scalar(190, 175, 95), 20), kField);
    const double far = width_ * random_.uniform(0.2, 0.8);
    const double near = width_ * random_.uniform(0.2, 0.8);
    const double half = random_.uniform(28, 60);
    paint({{far - 4, horizon_}, {far + 4, horizon_}, {near + half, height_}, {near - half, height_}},
          vary({100, 100, 105}, 14), kRoad);
  }

  void draw_object(double nearness) {
    const double x = random_.uniform(0, width_);
    const double ground = horizon_ + (height_ - horizon_) * nearness;
    const double size = (13 + 20 * nearness) * random_.uniform(0.8, 1.2);
    if (random_.chance(0.55)) {
      paint(box(x - size / 7, ground - size, x + size / 7, ground), vary({90, 62, 40}, 12), kTree);
      const Outline crown = blob({x, ground - 1.4 * size}, 0.85 * size);
      paint(crown, vary({45, 105, 55}, 20), kTree);
      return;
    }
    const double eaves = ground - 1.1 * size;
    paint(box(x - size, eaves, x + size, ground), vary({200, 170, 140}, 40), kHouse);
    paint({{x - 1.2 * size, eaves}, {x, eaves - 0.7 * size}, {x + 1.2 * size, eaves}}, vary({125, 65, 55}, 22), kHouse);
    for (const double side : {-0.5, 0.5}) {
      const double centre = x + side * size;
      paint(box(centre - size / 5, eaves + size / 4, centre + size / 5, ground - size / 2.5), vary({50, 60, 80}, 15),
            kHouse);
    }
  }

  void draw_sign() {
    const double x = random_.uniform(10, width_ - 10);
    const cv::Point2d centre(x, random_.uniform(horizon_, height_ - 20));
    const double radius = random_.uniform(8, 12);
    const Outline plate = blob(centre, radius, 8, 0);
    paint(plate, vary({225, 35, 40}, 20), kSign);
    paint(box(x - 0.6 * radius, centre.y - 1.5, x + 0.6 * radius, centre.y + 1.5), {245, 245, 245}, kSign);
  }

  void add_light_and_noise(RandomKey noise) {
    const double light = random_.uniform(0.7, 1.1);
    const double grain = random_.uniform(3, 10);
    const auto samples = static_cast<int64_t>(image_.total() * 3);
    for (int64_t i = 0; i < samples; ++i)
      image_.data[i] = cv::saturate_cast<uint8_t>(image_.data[i] * light + grain * noise.normal(i));
  }

  RandomStream random_;
  double width_, height_, horizon_;
  cv::Mat image_, label_;
};

void write_split(const std::string& folder, const std::string& name, int64_t count) {
  std::string list;
  for (int64_t i = 0; i < count; ++i) {
    const Scene scene(RandomKey(0).derive(name).derive(i));
    const std::string file = fmt::format("{}_{:03}.png", name, i);
    write_image(fmt::format("{}/images/{}", folder, file), scene.image());
    write_label(fmt::format("{}/labels/{}", folder, file), scene.label(), class_palette(256));
    list += fmt::format("images/{0} labels/{0}\n", file);
  }
  write_file(fmt::format("{}/{}.txt", folder, name), list);
}

}  // namespace

void write_demo_dataset(const std::string& folder, int64_t train_count, int64_t val_count) {
  write_split(folder, "train", train_count);
  write_split(folder, "val", val_count);
  write_file(folder + "/class_names.txt", kClassNames);
}

}  // namespace dyseg
