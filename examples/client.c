// Sends every word as a request, all at once, and prints the replies as they come.
//
//   client tcp://127.0.0.1:5555 hello world

#include <stdlib.h>
#include <string.h>
#include <zlink.h>

enum { TIMEOUT_MS = 5000 };

static void check(int failed) {
  if (failed) {
    fprintf(stderr, "client: %s\n", zlink_last_error());
    exit(1);
  }
}

int main(int argc, char **argv) {
  if (argc < 3) {
    fprintf(stderr, "usage: %s ENDPOINT WORD...\n", argv[0]);
    return 2;
  }

  void *context = zlink_ctx_new();
  check(!context);
  void *dealer = zlink_socket(context, ZLINK_SOCKET_DEALER);
  check(!dealer);
  // Each request ends by its own timeout, and nothing is worth sending after that.
  int for_ever = -1, not_at_all = 0;
  check(zlink_set_option(dealer, ZLINK_OPT_RCVTIMEO, &for_ever, sizeof for_ever));
  check(zlink_set_option(dealer, ZLINK_OPT_LINGER, &not_at_all, sizeof not_at_all));
  check(zlink_connect(dealer, argv[1]));

  for (int i = 2; i < argc; i++) {
    zlink_msg_t request;
    check(zlink_msg_init_size(&request, strlen(argv[i])));
    memcpy(zlink_msg_data(&request), argv[i], strlen(argv[i]));
    // The word goes along as the user context, and comes back in the completion.
    check(zlink_request(dealer, NULL, &request, 1, ZLINK_SEND_FLAGS_NONE, TIMEOUT_MS, argv[i],
                        NULL));
  }

  int failures = 0;
  zlink_completion_t completion = {.struct_size = sizeof completion};
  for (int i = 2; i < argc; i++) {
    check(zlink_completion_recv(dealer, &completion, ZLINK_RECV_FLAGS_NONE));
    const char *word = completion.user_context;
    if (completion.request_result == ZLINK_REQUEST_OK) {
      zlink_msg_t *reply = &completion.reply_parts[0];
      const char *text = zlink_msg_data(reply);
      printf("client: %s -> %.*s\n", word, (int)zlink_msg_size(reply), text);
    } else {
      printf("client: %s failed with result %d\n", word, (int)completion.request_result);
      failures++;
    }
    zlink_completion_close(&completion);
  }

  check(zlink_close(dealer));
  check(zlink_ctx_term(context));
  return failures != 0;
}
