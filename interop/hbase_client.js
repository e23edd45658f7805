// Puts rows through npm's hbase-rpc-client, all calls at once, reads them back, and prints what
// it saw as JSON.
//
//   node hbase_client.js PORT '{"row": "value", ...}'

const { once } = require('node:events');
const { promisify } = require('node:util');
require('protobufjs').convertFieldsToCamelCase = true;
const Connection = require('hbase-rpc-client/lib/connection');

const region = { type: 'REGION_NAME', value: Buffer.from('t,,1') };
const valueOf = (result) => result.cell[0].value.toBuffer().toString();

async function main(port, rows) {
  const options = { host: '127.0.0.1', port, effectiveUser: 'node', callTimeout: 10000 };
  const connection = new Connection(options);
  await once(connection, 'connect');
  const call = (method, request) => promisify(connection.rpc[method])({ region, ...request });
  const mutate = (mutateType, row, value) => {
    const qualifierValue = [{ qualifier: Buffer.from('q'), value: Buffer.from(value) }];
    const columnValue = [{ family: Buffer.from('f'), qualifierValue }];
    return call('Mutate', { mutation: { row: Buffer.from(row), mutateType, columnValue } });
  };
  const get = (row) =>
    call('Get', { gxt: { row: Buffer.from(row) } }).then(({ result }) => valueOf(result));

  await Promise.all(Object.entries(rows).map(([row, value]) => mutate('PUT', row, value)));
  const refusal = await mutate('APPEND', 'r', 'v').catch((exception) => exception);
  const seen = {
    refusal: [refusal.exceptionClassName, refusal.stackTrace, refusal.doNotRetry],
    got: await Promise.all(Object.keys(rows).map(get)),
    scanned: (await call('Scan', { scan: {} })).results.map(valueOf),
  };
  console.log(JSON.stringify(seen));
  connection.socket.destroy();
}

main(Number(process.argv[2]), JSON.parse(process.argv[3]));
