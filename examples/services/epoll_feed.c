// A publisher and a subscriber in one plain epoll loop, beside a timer. ZLINK_OPT_FD is readable
// exactly while a record waits, so it needs no draining and no tricks: one receive a wake-up will do.

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "common.h"

enum source { TIMER, FEED };

static void watch(int epoll, int fd, enum source source) {
  struct epoll_event wish = {.events = EPOLLIN, .data.u32 = source};
  if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &wish) != 0) {
    perror("epoll_ctl");
    exit(1);
  }
}

static void publish_prices(void *pub) {
  static int price = 100;
  const char *topics[] = {"price.gold", "price.tin"};
  char text[16];
  snprintf(text, sizeof text, "%d", price++);
  for (int i = 0; i < 2; i++) {
    zlink_msg_t part;
    init_text(&part, text);
    check(zlink_publish(pub, topics[i], &part, 1, ZLINK_DONTWAIT));
  }
}

int main(void) {
  void *context = zlink_ctx_new();
  void *pub = open_socket(context, ZLINK_SOCKET_PUB), *sub = open_socket(context, ZLINK_SOCKET_SUB);
  char endpoint[256];
  listen_on(pub, "tcp://127.0.0.1:*", endpoint);
  check(zlink_set_subscription(sub, "price.gold") || zlink_connect(sub, endpoint));

  int epoll = epoll_create1(0), timer = timerfd_create(CLOCK_MONOTONIC, 0), feed;
  const struct timespec period = {.tv_nsec = 20 * 1000 * 1000};
  timerfd_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
  check(zlink_get_option(sub, ZLINK_OPT_FD, &feed, &(size_t){sizeof feed}));
  watch(epoll, timer, TIMER);
  watch(epoll, feed, FEED);

  zlink_record_t record = {0};
  for (int shown = 0; shown < 5;) {
    struct epoll_event event;
    uint64_t ticks;
    if (epoll_wait(epoll, &event, 1, -1) != 1) continue;
    if (event.data.u32 == TIMER) {
      if (read(timer, &ticks, sizeof ticks) > 0) publish_prices(pub);
    } else {
      check(zlink_record_recv(sub, &record, ZLINK_RECV_FLAGS_DONTWAIT));
      printf("%.*s %.*s\n", TEXT_OF(&record.parts[0]), TEXT_OF(&record.parts[1]));
      shown++;
    }
  }

  zlink_record_close(&record);
  check(zlink_close(sub) || zlink_close(pub) || zlink_ctx_term(context));
}
