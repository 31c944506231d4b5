// Uninitialised doubles that start on a cache line.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace steelyard {

// The first touch of small pages can take longer than computing what goes into them. So large
// arrays ask for huge ones, which the system may not have.
void AdviseHugePages(void* start, size_t bytes);

// Reserves room in an empty vector, in that way.
void ReserveLarge(std::vector<double>& values, size_t size);

class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size);

  double* data() const { return data_.get(); }
  size_t size() const { return data_ == nullptr ? 0 : size_; }

 private:
  struct Free {
    void operator()(double* data) const;
  };

  std::unique_ptr<double, Free> data_;
  size_t size_ = 0;
};

// Working memory for one evaluation. It is kept for the next, up to a limit for the whole process,
// so that a sampler's loop neither allocates nor faults pages in.
class Scratch {
 public:
  explicit Scratch(size_t size);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  double* data() const { return buffer_.data(); }

  // Frees one large buffer that is being kept. False if there is none.
  static bool FreeOneSpare();

 private:
  Buffer buffer_;
};

}  // namespace steelyard
