// The start and the end of a job of several processes.

#include "plugin/bindings/export.h"
#include "runtime/cluster/job.h"
#include "runtime/driver/library.h"

namespace jaxe::bindings {

// Starts MPI, and gives every process the first one's text, valid until this thread's next call.
JAXE_BINDING const char* jaxe_private_broadcast(const char* text, const char** received) {
  return message_of([&] {
    thread_local std::string kept;
    cluster::Mpi& mpi = cluster::Mpi::load(Settings::from_environment());
    mpi.start();
    kept = mpi.broadcast(text);
    *received = kept.c_str();
  });
}

JAXE_BINDING const char* jaxe_private_leave_job() {
  return message_of([] {
    if (driver::is_forked_child()) return;
    if (const std::shared_ptr<cluster::Job> job = cluster::Job::current()) job->leave();
  });
}

}  // namespace jaxe::bindings
