// Intel's runtime is not instrumented, so its own threads seem to race, and it keeps some memory
// until exit. The sanitizers call these.

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" const char* __lsan_default_suppressions() { return "leak:libintelocl.so\n"; }
// One of its exit handlers unlocks a mutex that another has destroyed.
extern "C" const char* __tsan_default_options() { return "report_mutex_bugs=0"; }
extern "C" const char* __tsan_default_suppressions() {
  return "called_from_lib:libintelocl.so\ncalled_from_lib:libtbb.so\n";
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
