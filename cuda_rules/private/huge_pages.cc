// Preloaded into the compilers, to put their heaps on transparent huge pages.
//
// cicc and cudafe++ walk gigabytes of small objects for a CUTLASS kernel. On pages of 4 KiB, a
// third of that time goes to page faults and TLB misses. Many hosts give huge pages only on
// request, and the allocator inside cicc has no option to ask.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

extern "C" void* mmap(void* hint, size_t size, int protection, int flags, int file, off_t offset) {
  // Finding the C library's own mmap would allocate, and allocators call this while they start.
  auto* start =
      reinterpret_cast<void*>(syscall(SYS_mmap, hint, size, protection, flags, file, offset));
  if (start != MAP_FAILED && (flags & MAP_ANONYMOUS)) madvise(start, size, MADV_HUGEPAGE);
  return start;
}
