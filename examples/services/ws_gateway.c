// Passes the last part of each publication to every WebSocket client, as a binary message. A client
// that falls behind is evicted, so that it neither delays the others nor fills our memory.
//
//   ws_gateway tcp://feed:5556 'ws://*:8080'

#include "common.h"

enum { CLIENTS_MAX = 1024, BACKLOG_BYTES = 256 * 1024 };

static zlink_routing_id_t clients[CLIENTS_MAX];
static int client_count;

static void forget(int index, const char *why) {
  clients[index] = clients[--client_count];
  printf("a client %s; %d connected\n", why, client_count);
}

static void hear_client(void *gateway, zlink_record_t *record) {
  uint8_t kind = *(uint8_t *)zlink_msg_data(&record->parts[0]);
  if (kind == ZLINK_STREAM_CONNECTED && client_count == CLIENTS_MAX) {
    zlink_disconnect_rid(gateway, &record->source);
  } else if (kind == ZLINK_STREAM_CONNECTED) {
    clients[client_count++] = record->source;
    printf("a client joined; %d connected\n", client_count);
  } else if (kind == ZLINK_STREAM_DISCONNECTED) {
    for (int i = client_count - 1; i >= 0; i--)
      if (memcmp(clients[i].data, record->source.data, clients[i].size) == 0) forget(i, "left");
  }
}

static void broadcast(void *gateway, zlink_msg_t *news) {
  if (zlink_msg_size(news) == 0) return;  // Sending one empty part would close the connection.
  for (int i = client_count - 1; i >= 0; i--) {
    zlink_msg_t copy;  // It shares the bytes.
    check(zlink_msg_init(&copy) || zlink_msg_copy(&copy, news));
    if (zlink_send_rid(gateway, &clients[i], &copy, 1, ZLINK_SEND_FLAGS_NONE, NULL, NULL) ==
        ZLINK_SUBMIT_BACKPRESSURED) {
      zlink_disconnect_rid(gateway, &clients[i]);
      forget(i, "was evicted");
    }
  }
}

int main(int argc, char **argv) {
  if (argc != 3) return fprintf(stderr, "usage: %s FEED ENDPOINT\n", argv[0]), 2;
  setvbuf(stdout, NULL, _IOLBF, 0);

  void *context = zlink_ctx_new();
  void *feed = open_socket(context, ZLINK_SOCKET_SUB);
  check(zlink_set_subscription(feed, "") || zlink_connect(feed, argv[1]));

  void *gateway = open_socket(context, ZLINK_SOCKET_STREAM);
  const int mode = ZLINK_STREAM_RECV_MODE_MESSAGE;
  check(zlink_set_stream_option(gateway, ZLINK_STREAM_OPT_RECV_MODE, &mode, sizeof mode));
  // What may wait for one client, here and in the kernel. A send beyond that fails at once.
  check(zlink_set_option(gateway, ZLINK_OPT_SNDHWM, &(uint64_t){BACKLOG_BYTES}, sizeof(uint64_t)));
  check(zlink_set_option(gateway, ZLINK_OPT_SNDBUF, &(int){BACKLOG_BYTES}, sizeof(int)));
  check(zlink_set_option(gateway, ZLINK_OPT_SNDTIMEO, &(int){0}, sizeof(int)));
  char endpoint[256];
  listen_on(gateway, argv[2], endpoint);
  printf("listening on %s\n", endpoint);

  zlink_pollitem_t items[] = {{.socket = gateway, .events = ZLINK_POLLIN},
                              {.socket = feed, .events = ZLINK_POLLIN}};
  zlink_record_t record = {0};
  for (;;) {
    check(zlink_poll(items, 2, -1, NULL) < 0);
    if (zlink_record_recv(gateway, &record, ZLINK_RECV_FLAGS_DONTWAIT) == ZLINK_RECV_OK)
      hear_client(gateway, &record);
    if (zlink_record_recv(feed, &record, ZLINK_RECV_FLAGS_DONTWAIT) == ZLINK_RECV_OK)
      broadcast(gateway, &record.parts[record.part_count - 1]);
  }
}
