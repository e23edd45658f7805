// A server and a client in C++: a reply, a failure, and a clean stop.

#include <iostream>
#include <thread>
#include <zlink.hpp>

int main() {
  zlink::context context;
  zlink::socket server(context, ZLINK_SOCKET_ROUTER), client(context, ZLINK_SOCKET_DEALER);
  client.connect(server.bind("tcp://127.0.0.1:*"));

  std::thread worker([&] {
    for (zlink::record request; server.next(request);) {
      if (request.token() == 0) continue;
      if (request[0].empty())
        server.fail(request, EINVAL);
      else
        server.reply(request, zlink::message("hello, " + std::string(request[0])));
    }
  });

  for (std::string_view name : {"world", ""}) {
    try {
      const zlink::record reply = client.call(zlink::message(name), std::chrono::seconds(5));
      std::cout << reply[0] << '\n';
    } catch (const zlink::error &error) {
      std::cout << error.what() << '\n';
    }
  }

  server.drain();
  worker.join();
}
