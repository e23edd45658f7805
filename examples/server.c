// Answers each request with its text in capitals.
//
//   server tcp://127.0.0.1:5555 [COUNT]     stops after COUNT requests, if that is given

#include <ctype.h>
#include <stdlib.h>
#include <zlink.h>

static void check(int failed) {
  if (failed) {
    fprintf(stderr, "server: %s\n", zlink_last_error());
    exit(1);
  }
}

static void answer(void *router, const zlink_routing_id_t *client, zlink_reply_token_t token,
                   zlink_msg_t *request) {
  zlink_msg_t reply;
  size_t size = zlink_msg_size(request);
  check(zlink_msg_init_size(&reply, size));
  const unsigned char *text = zlink_msg_data(request);
  unsigned char *capitals = zlink_msg_data(&reply);
  for (size_t i = 0; i < size; i++) capitals[i] = (unsigned char)toupper(text[i]);

  // The reply is taken whatever the result. A client that has left is no reason to stop.
  if (zlink_reply(router, client, token, &reply, 1) == ZLINK_SUBMIT_OK)
    printf("server: answered a request of %zu bytes\n", size);
  else
    printf("server: %s\n", zlink_last_error());
}

int main(int argc, char **argv) {
  long remaining = argc == 3 ? atol(argv[2]) : -1;
  if (argc < 2 || argc > 3 || (argc == 3 && remaining <= 0)) {
    fprintf(stderr, "usage: %s ENDPOINT [COUNT]\n", argv[0]);
    return 2;
  }
  setvbuf(stdout, NULL, _IOLBF, 0);

  void *context = zlink_ctx_new();
  check(!context);
  void *router = zlink_socket(context, ZLINK_SOCKET_ROUTER);
  check(!router);
  int for_ever = -1;
  check(zlink_set_option(router, ZLINK_OPT_RCVTIMEO, &for_ever, sizeof for_ever));
  check(zlink_bind(router, argv[1]));

  char endpoint[256];
  size_t length = sizeof endpoint;
  check(zlink_get_option(router, ZLINK_OPT_LAST_ENDPOINT, endpoint, &length));
  printf("server: listening on %s\n", endpoint);

  size_t capacity = 1;
  zlink_msg_t *parts = malloc(sizeof *parts);
  while (parts && remaining != 0) {
    const zlink_routing_id_t *client;
    zlink_reply_token_t token;
    size_t count;
    zlink_recv_result_t result =
        zlink_router_recv(router, &client, &token, parts, capacity, &count, ZLINK_RECV_FLAGS_NONE);
    if (result == ZLINK_RECV_BUFFER_TOO_SMALL) {  // The record waits while we make room.
      free(parts);
      parts = malloc((capacity = count) * sizeof *parts);
      continue;
    }
    check(result);
    if (token != 0) {  // Otherwise it is plain data, which expects no answer.
      answer(router, client, token, &parts[0]);
      if (remaining > 0) remaining--;
    }
    zlink_multipart_close(parts, count);
  }
  free(parts);

  check(zlink_close(router));
  check(zlink_ctx_term(context));  // Waits until the last reply has left.
  return remaining != 0;
}
