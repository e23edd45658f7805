// libzlink, neighbour.rs and C++ in one program. Each unwinds its own stack, then all serve a request.

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <zlink.h>

#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>

#define EXPECT(holds) \
  ((holds) ? (void)0 : (fprintf(stderr, "not %s: %s\n", #holds, zlink_last_error()), exit(1)))

extern "C" bool neighbour_shout(void *text, size_t length);

static thread_local bool clock_is_broken;

// A clock that fails is how a test can make libzlink panic.
extern "C" int clock_gettime(clockid_t clock, timespec *time) noexcept {
  if (clock_is_broken) return errno = EINVAL, -1;
  return static_cast<int>(syscall(SYS_clock_gettime, clock, time));
}

static void unwind_in_every_way() {
  char digits[] = "42";
  EXPECT(!neighbour_shout(digits, 2));

  clock_is_broken = true;
  EXPECT(!zlink_stopwatch_start());
  clock_is_broken = false;
  EXPECT(strstr(zlink_last_error(), "a fault in libzlink"));

  try {
    throw std::runtime_error("thrown");
  } catch (const std::exception &error) {
    EXPECT(error.what() == std::string("thrown"));
  }

  zlink_thread_join(zlink_thread_start([](void *) { pthread_exit(nullptr); }, nullptr));
}

static void serve(void *router) {
  const zlink_routing_id_t *client;
  zlink_reply_token_t token;
  zlink_msg_t part;
  size_t count;
  EXPECT(!zlink_router_recv(router, &client, &token, &part, 1, &count, ZLINK_RECV_FLAGS_NONE));
  EXPECT(neighbour_shout(zlink_msg_data(&part), zlink_msg_size(&part)));
  EXPECT(!zlink_reply(router, client, token, &part, 1));
}

int main() {
  unwind_in_every_way();

  void *context = zlink_ctx_new();
  void *router = zlink_socket(context, ZLINK_SOCKET_ROUTER);
  void *dealer = zlink_socket(context, ZLINK_SOCKET_DEALER);
  EXPECT(!zlink_bind(router, "inproc://shout") && !zlink_connect(dealer, "inproc://shout"));
  zlink_msg_t part;
  EXPECT(!zlink_msg_init_size(&part, 5));
  memcpy(zlink_msg_data(&part), "hello", 5);
  EXPECT(!zlink_request(dealer, nullptr, &part, 1, ZLINK_SEND_FLAGS_NONE, 60000, nullptr, nullptr));
  serve(router);

  zlink_completion_t done{};
  done.struct_size = sizeof done;
  EXPECT(!zlink_completion_recv(dealer, &done, ZLINK_RECV_FLAGS_NONE));
  EXPECT(done.request_result == ZLINK_REQUEST_OK);
  EXPECT(!memcmp(zlink_msg_data(&done.reply_parts[0]), "HELLO", 5));
  zlink_completion_close(&done);
  EXPECT(!zlink_close(dealer) && !zlink_close(router));
  return zlink_ctx_term(context);
}
