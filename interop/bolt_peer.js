// A sofa-bolt-node server and client of strings. It prints the server's port, then obeys its input:
//
//   call|oneway|heartbeat PORT VERSION [TEXT]    prints "ok RESULT", "error", "sent" or "ack"
'use strict';

const net = require('net');
const readline = require('readline');
const bolt = require('sofa-bolt-node');

class ShortString extends bolt.BaseRpcCmd {
  responseStatus = 0;

  get className() {
    return 'java.lang.String';
  }

  serializeHeader() {}

  serializeContent(buffer) {
    buffer.put(this.obj.text.length);
    buffer.put(Buffer.from(this.obj.text));
  }
}

function speak(socket) {
  const sentReqs = new Map();
  const encoder = bolt.encoder({ sentReqs });
  const decoder = bolt.decoder({ sentReqs });
  encoder.pipe(socket).pipe(decoder);
  return { encoder, decoder };
}

const server = net.createServer(socket => {
  const { encoder, decoder } = speak(socket);
  socket.on('error', () => socket.destroy());
  decoder.on('heartbeat', heartbeat => {
    console.log('heartbeat');
    encoder.writeHeartbeatAck(heartbeat);
  });
  decoder.on('request', request => {
    const { protocolType, boltVersion, crcEnable, timeout } = request.options;
    const text = request.data === 'describe'
      ? `${protocolType} ${boltVersion ?? 1} ${!!crcEnable} ${timeout}`
      : request.data;
    if (text === 'print') console.log('printed');
    encoder.writeResponse(request, text === 'throw' ? { isError: true } : new ShortString({ text }));
  });
});
server.listen(0, '127.0.0.1', () => console.log(server.address().port));

const lines = readline.createInterface({ input: process.stdin });
lines.on('close', () => process.exit());
lines.on('line', line => {
  const [command, port, version, text] = line.split(' ');
  const { encoder, decoder } = speak(net.connect(port, '127.0.0.1'));
  encoder.protocolType = version === 'V1' ? 'bolt' : 'bolt2';
  encoder.boltVersion = version === 'V2_2' ? 2 : 1;
  encoder.crcEnable = version === 'V2_2';
  decoder.on('heartbeat_ack', () => console.log('ack'));
  decoder.on('response', ({ data }) => console.log(data.error ? 'error' : `ok ${data}`));
  if (command === 'heartbeat') return encoder.writeHeartbeat(1, {});
  const oneway = command === 'oneway';
  encoder.writeRequest(1, new ShortString({ text, oneway, timeout: 10000 }));
  if (oneway) console.log('sent');
});
