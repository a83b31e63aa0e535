#if defined(__SANITIZE_THREAD__)
/// The system's libLLVM is not instrumented, so ThreadSanitizer sees its calls into libc but not the atomics that order
/// them. Accesses made by our own code are all still checked.
extern "C" const char* __tsan_default_suppressions() { return "called_from_lib:libLLVM\n"; }
#endif
