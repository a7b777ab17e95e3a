// Lets threads into something until it is closed, as the process is about to exit.
#pragma once

#include <atomic>

namespace jaxe {

class Gate {
 public:
  // Is inside for as long as it lives, if the gate was open.
  class Visit {
   public:
    explicit Visit(Gate& gate) : gate_(gate) {
      ++gate_.inside_;
      is_admitted_ = !gate_.is_closed_;
    }
    Visit(const Visit&) = delete;
    ~Visit() {
      if (--gate_.inside_ == 0 && gate_.is_closed_) gate_.inside_.notify_all();
    }

    bool is_admitted() const { return is_admitted_; }

   private:
    Gate& gate_;
    bool is_admitted_;
  };

  // Returns when those inside have left.
  void close() {
    is_closed_ = true;
    while (const int count = inside_) inside_.wait(count);
  }

 private:
  std::atomic<bool> is_closed_ = false;
  std::atomic<int> inside_ = 0;
};

}  // namespace jaxe
