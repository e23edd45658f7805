/* host-loading PLUGIN [LOADS]
 *
 * Loading a plug-in, running a context in it and unloading it, over and over, leaves no thread,
 * descriptor or byte of heap behind. The heap counts what is still reachable too, which a leak
 * checker forgives. */
#include "require.h"

#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <unistd.h>

/* The allocator's own caches level off, so one window in a few is still. A leak of even the
 * smallest block a load, 32 bytes, spoils every window. */
enum { WINDOW = 12, WINDOWS_MAX = 30, BYTES_A_LOAD = 16 };

static int entries_of(const char *path) {
    DIR *folder = opendir(path);
    int count = 0;
    REQUIRE(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static long heap_bytes(void) {
    const struct mallinfo2 heap = mallinfo2();
    return (long)(heap.uordblks + heap.hblkhd);
}

static void *load_use_and_unload(void *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    if (!plugin)
        puts(dlerror());
    REQUIRE(plugin);
    ((void (*)(void))dlsym(plugin, "use_the_library"))();
    REQUIRE(dlclose(plugin) == 0);
    REQUIRE(!dlopen(path, RTLD_NOW | RTLD_NOLOAD));
    return NULL;
}

/* Each on a thread whose thread-local destructors run after the unloading. */
static long growth_over(int loads, char *path) {
    const long before = heap_bytes();
    for (pthread_t thread; loads-- > 0;)
        REQUIRE(!pthread_create(&thread, NULL, load_use_and_unload, path) &&
                !pthread_join(thread, NULL));
    return heap_bytes() - before;
}

int main(int count, char **arguments) {
    REQUIRE(count > 1);
    REQUIRE(!dlopen("libzlink.so.0", RTLD_NOW | RTLD_NOLOAD));
    alarm(600);
    const int threads = entries_of("/proc/self/task"), descriptors = entries_of("/proc/self/fd");

    growth_over(count > 2 ? atoi(arguments[2]) : 3, arguments[1]);
    bool is_still = false;
    for (int window = 0; window < WINDOWS_MAX && !is_still; window++) {
        const long growth = growth_over(WINDOW, arguments[1]);
        printf("%d loads added %ld bytes\n", WINDOW, growth);
        is_still = growth < WINDOW * BYTES_A_LOAD;
    }
    REQUIRE(is_still);
    REQUIRE(entries_of("/proc/self/fd") == descriptors);
    /* The kernel lists a joined thread for a moment longer. */
    for (int waits = 0; entries_of("/proc/self/task") != threads; usleep(1000))
        REQUIRE(waits++ < 30000);
    return EXIT_SUCCESS;
}
