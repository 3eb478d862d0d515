#pragma once

#include <Eigen/Geometry>
#include <vector>

// A camera model, as it might have been written for `double`.

/// Where a pinhole camera sees each point. The pose is the vector part of a quaternion, and then
/// a translation.
template <class T>
std::vector<T> project(const std::vector<T>& pose, const Eigen::Matrix3Xd& points) {
  const Eigen::Quaternion<T> turn =
      Eigen::Quaternion<T>(T(1), pose[0], pose[1], pose[2]).normalized();
  const Eigen::Vector3<T> shift(pose[3], pose[4], pose[5]);
  std::vector<T> pixels;
  for (const auto& point : points.colwise()) {
    const Eigen::Vector3<T> seen = (turn.toRotationMatrix() * point) + shift;
    pixels.push_back(800 * seen.x() / seen.z());
    pixels.push_back(800 * seen.y() / seen.z());
  }
  return pixels;
}
