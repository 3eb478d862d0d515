#pragma once

#include <array>
#include <cmath>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

// A bundle adjustment problem, as it might have been written for `double`.

/// Where a camera (a rotation vector and a translation) sees a point, for a focal length of 1.
template <class T>
std::array<T, 2> project(const T* camera, const T* point) {
  using std::cos, std::sin, std::sqrt;
  const T* w = camera;
  const T squared_angle = (w[0] * w[0]) + (w[1] * w[1]) + (w[2] * w[2]);
  // Rodrigues' formula, with its limit for a small angle.
  T sine = 1.0 - (squared_angle / 6.0);
  T versine = 0.5 - (squared_angle / 24.0);
  if (squared_angle > 1e-8) {
    const T angle = sqrt(squared_angle);
    sine = sin(angle) / angle;
    versine = (1.0 - cos(angle)) / squared_angle;
  }
  const T along = versine * ((w[0] * point[0]) + (w[1] * point[1]) + (w[2] * point[2]));
  const T cosine = 1.0 - (versine * squared_angle);
  std::array<T, 3> seen;
  for (int i = 0; i < 3; ++i) {
    const T across = (w[(i + 1) % 3] * point[(i + 2) % 3]) - (w[(i + 2) % 3] * point[(i + 1) % 3]);
    seen[i] = (cosine * point[i]) + (sine * across) + (along * w[i]) + camera[3 + i];
  }
  return {seen[0] / seen[2], seen[1] / seen[2]};
}

struct Scene {
  struct Observation {
    std::size_t camera;  ///< These two are where its numbers start among the unknowns.
    std::size_t point;
    std::array<double, 2> pixel;
  };

  /// The file has the counts of cameras, points and observations, and the focal length; and then
  /// those, an observation as the two indices and the pixel.
  explicit Scene(const std::string& path) {
    std::ifstream in(path);
    if (in.peek() == 0xEF) {
      in.ignore(3);  // A byte order mark.
    }
    std::size_t cameras = 0;
    std::size_t points = 0;
    std::size_t count = 0;
    in >> cameras >> points >> count >> focal_length;
    for (double number = 0; start.size() < (6 * cameras) + (3 * points) && in >> number;) {
      start.push_back(number);
    }
    for (Observation o{};
         observations.size() < count && in >> o.camera >> o.point >> o.pixel[0] >> o.pixel[1];) {
      if (o.camera >= cameras || o.point >= points) {
        throw std::runtime_error(path +
                                 ": an observation names a camera or point that is not there");
      }
      observations.push_back({6 * o.camera, (6 * cameras) + (3 * o.point), o.pixel});
    }
    if (!in || !(in >> std::ws).eof()) {
      throw std::runtime_error(path +
                               ": cannot be read as just the numbers that its first line counts");
    }
  }

  template <class T>
  [[nodiscard]] std::vector<T> residuals(const std::vector<T>& unknowns) const {
    std::vector<T> all;
    all.reserve(2 * observations.size());
    for (const Observation& o : observations) {
      const std::array<T, 2> seen = project(&unknowns[o.camera], &unknowns[o.point]);
      all.push_back((focal_length * seen[0]) - o.pixel[0]);
      all.push_back((focal_length * seen[1]) - o.pixel[1]);
    }
    return all;
  }

  double focal_length = 0;
  std::vector<double> start;
  std::vector<Observation> observations;
};
