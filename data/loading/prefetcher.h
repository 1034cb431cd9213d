#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include <dyseg/framework/error.h>

namespace dyseg {

/// Yields produce(begin), produce(begin + 1), ... in order, while workers make at most `workers + 1` items ahead.
/// A failure is thrown by the next() whose item it belongs to. With no workers, next() does the work itself.
template <class Item>
class Prefetcher {
 public:
  Prefetcher(int64_t begin, int64_t end, int workers, std::function<Item(int64_t)> produce)
      : produce_(std::move(produce)), unclaimed_(begin), end_(end), capacity_(static_cast<size_t>(workers) + 1) {
    for (int i = 0; i < workers; ++i) workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }

  Item next() {
    std::unique_lock lock(mutex_);
    DYSEG_CHECK(!pending_.empty() || unclaimed_ < end_, "the prefetcher has no items left");
    if (workers_.empty()) return produce_(unclaimed_++);
    changed_.wait(lock, [&] { return !pending_.empty(); });
    std::future<Item> item = std::move(pending_.front());
    pending_.pop_front();
    lock.unlock();
    changed_.notify_all();
    return item.get();
  }

 private:
  void work(const std::stop_token& stop) {
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, stop, [&] { return pending_.size() < capacity_; });
      if (stop.stop_requested() || unclaimed_ >= end_) return;
      std::packaged_task<Item()> task([this, index = unclaimed_++] { return produce_(index); });
      pending_.push_back(task.get_future());
      lock.unlock();
      changed_.notify_all();
      task();
    }
  }

  std::function<Item(int64_t)> produce_;
  int64_t unclaimed_, end_;
  size_t capacity_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::future<Item>> pending_;
  std::vector<std::jthread> workers_;  // Last, so that they stop before the rest is destroyed.
};

}  // namespace dyseg
