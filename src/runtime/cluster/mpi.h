// An MPI library with the MPICH ABI (MPICH, Intel MPI, Cray MPICH, MVAPICH), opened at run time.
#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "base/settings.h"
#include "runtime/driver/library.h"

namespace jaxe::cluster {

class Mpi {
 public:
  using Communicator = int;
  using Request = int;
  static constexpr Communicator kWorld = 0x44000000;
  static constexpr int kAnySource = -2;

  // Whether a launcher has started this process in a way that MPI can join.
  static bool was_launched();
  // The process's one library, which is not started yet. Raises an error that says what to install.
  static Mpi& load(const Settings& settings);

  // Returns when all processes of the launch have called it. The library is finalised at a clean
  // exit, unless someone else had started it.
  void start();
  // From now on the library is not called, so that nothing moves the messages that are under way.
  // Exiting without finalising makes the launcher end the other processes.
  void abandon();

  // Whether it takes pointers to Level Zero device memory.
  bool is_gpu_aware();
  int size(Communicator communicator);
  // A new communicator of the world's processes, in the order of their keys.
  Communicator reorder_world(int key);
  // Gives every process of the world the first one's text.
  std::string broadcast(std::string text);

  Request send(const void* data, int size, int rank, int tag, Communicator communicator);
  Request receive(void* data, int size, int rank, int tag, Communicator communicator);
  // Once it is complete, the size of what a receive got, or -1 if that did not fit.
  std::optional<int> test(Request& request);
  void cancel(Request& request);
  // Receives a message with `tag` if one has come: its sender's rank and its bytes.
  std::optional<std::pair<int, std::string>> take(int tag, Communicator communicator);

 private:
  struct Status {
    int count_bits[2];
    int source;
    int tag;
    int error;
  };

  explicit Mpi(const std::string& path);
  std::unique_lock<std::mutex> lock();
  void check(int code, const char* action) const;
  void finalize();

  const driver::Library library_;
  std::mutex mutex_;
  bool is_started_ = false;
  bool is_abandoned_ = false;
  int owner_ = 0;  // the id of the process that is to finalise it

  int (*initialized_)(int*);
  int (*finalized_)(int*);
  int (*init_thread_)(int*, char***, int, int*);
  int (*query_thread_)(int*);
  int (*finalize_)();
  int (*error_string_)(int, char*, int*);
  int (*error_class_)(int, int*);
  int (*comm_size_)(Communicator, int*);
  int (*comm_split_)(Communicator, int, int, Communicator*);
  int (*comm_set_errhandler_)(Communicator, int);
  int (*bcast_)(void*, int, int, int, Communicator);
  int (*isend_)(const void*, int, int, int, int, Communicator, Request*);
  int (*irecv_)(void*, int, int, int, int, Communicator, Request*);
  int (*recv_)(void*, int, int, int, int, Communicator, Status*);
  int (*iprobe_)(int, int, Communicator, int*, Status*);
  int (*test_)(Request*, int*, Status*);
  int (*cancel_)(Request*);
  int (*get_count_)(const Status*, int, int*);
};

}  // namespace jaxe::cluster
