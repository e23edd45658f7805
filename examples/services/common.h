// What these examples share.
#include <stdlib.h>
#include <string.h>
#include <zlink.h>

// Every result spells success as 0.
static inline void check(int failed) {
  if (failed) {
    fprintf(stderr, "%s\n", zlink_last_error());
    exit(1);
  }
}

static inline void *open_socket(void *context, zlink_socket_type_t type) {
  void *socket = zlink_socket(context, type);
  check(!socket);
  return socket;
}

// Binds, and writes the endpoint with its wildcards filled in.
static inline void listen_on(void *socket, const char *endpoint, char bound[static 256]) {
  check(zlink_bind(socket, endpoint));
  check(zlink_get_option(socket, ZLINK_OPT_LAST_ENDPOINT, bound, &(size_t){256}));
}

static inline void init_text(zlink_msg_t *part, const char *text) {
  check(zlink_msg_init_size(part, strlen(text)));
  memcpy(zlink_msg_data(part), text, strlen(text));
}

// The arguments for printf's "%.*s".
#define TEXT_OF(part) (int)zlink_msg_size(part), (const char *)zlink_msg_data(part)
