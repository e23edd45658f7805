import java.util.List;
import java.util.StringJoiner;
import java.util.zip.CRC32;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.ArrayBackedTag;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.KeyValue;
import org.apache.hadoop.hbase.PrivateCellUtil;
import org.apache.hadoop.hbase.ServerName;
import org.apache.hadoop.hbase.Tag;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.ipc.HBaseRpcControllerImpl;
import org.apache.hadoop.hbase.ipc.RpcClient;
import org.apache.hadoop.hbase.ipc.RpcClientFactory;
import org.apache.hadoop.hbase.security.User;
import org.apache.hadoop.hbase.security.provider.SaslClientAuthenticationProviders;
import org.apache.hadoop.hbase.shaded.protobuf.ProtobufUtil;
import org.apache.hadoop.hbase.shaded.protobuf.RequestConverter;
import org.apache.hadoop.hbase.shaded.protobuf.generated.AdminProtos.AdminService;
import org.apache.hadoop.hbase.shaded.protobuf.generated.ClientProtos.ClientService;
import org.apache.hadoop.hbase.shaded.protobuf.generated.ClientProtos.MutationProto.MutationType;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.token.Token;
import org.apache.hbase.thirdparty.com.google.protobuf.BlockingRpcChannel;

/** Apache's RPC client on one connection, with no locating and no retries. */
class Caller {
  private static final byte[] REGION = Bytes.toBytes("t,,1");
  private static final int TIMEOUT_MS = 30_000;
  private static final int PRIORITY = 7;

  private RpcClient client;
  private BlockingRpcChannel channel;
  private boolean hasCodec;

  /** The words are the command, a port, and settings as key=value. */
  String dial(String[] words) throws Exception {
    Configuration conf = HBaseConfiguration.create();
    conf.set("hbase.client.default.rpc.codec", "");
    for (String setting : List.of(words).subList(2, words.length)) {
      conf.set(setting.split("=", 2)[0], setting.split("=", 2)[1]);
    }
    if (client != null) {
      client.close();
    }
    // The JVM has one chooser of authentication, which keeps the first settings that it sees.
    SaslClientAuthenticationProviders.reset();
    SaslClientAuthenticationProviders.getInstance(conf);
    client = RpcClientFactory.createClient(conf, "cluster");
    hasCodec = client.hasCellBlockSupport();
    var server = ServerName.valueOf("localhost", Integer.parseInt(words[1]), 1);
    var user = User.createUserForTesting(conf, "duke", new String[0]);
    // It is used only if the settings turn security on.
    Text kind = new Text("HBASE_AUTH_TOKEN");
    user.addToken(new Token<>(new byte[] {1}, new byte[] {2}, kind, new Text("cluster")));
    channel = client.createBlockingRpcChannel(server, user, TIMEOUT_MS);
    return "ok";
  }

  /** Puts one cell, whose value is a text many times over, with the tag 9:"tag". */
  String put(String row, String text, int repeats) throws Exception {
    byte[] key = Bytes.toBytes(row);
    byte[] value = Bytes.toBytes(text.repeat(repeats));
    Tag[] tags = {new ArrayBackedTag((byte) 9, "tag")};
    Put put = new Put(key).add(new KeyValue(key, Tables.FAMILY, Tables.QUALIFIER, 5, value, tags));
    var request = RequestConverter.buildMutateRequest(REGION, put).toBuilder();
    var controller = new HBaseRpcControllerImpl();
    if (hasCodec) {
      request.setMutation(ProtobufUtil.toMutationNoData(MutationType.PUT, put));
      controller.setCellScanner(put.cellScanner());
    }
    ClientService.newBlockingStub(channel).mutate(controller, request.build());
    return "ok";
  }

  /** Answers with each cell's key, time, the CRC-32 of its value, and its tags. */
  String get(String row) throws Exception {
    var controller = new HBaseRpcControllerImpl();
    controller.setPriority(PRIORITY);
    var request = RequestConverter.buildGetRequest(REGION, new Get(Bytes.toBytes(row)));
    var response = ClientService.newBlockingStub(channel).get(controller, request);
    var seen = new StringJoiner(" ");
    var result = ProtobufUtil.toResult(response.getResult(), controller.cellScanner());
    for (Cell cell : result.isEmpty() ? List.<Cell>of() : result.listCells()) {
      CRC32 crc = new CRC32();
      crc.update(CellUtil.cloneValue(cell));
      seen.add(Bytes.toString(CellUtil.cloneRow(cell)));
      seen.add(Bytes.toString(CellUtil.cloneFamily(cell)));
      seen.add(Bytes.toString(CellUtil.cloneQualifier(cell)));
      seen.add(cell.getTimestamp() + " " + crc.getValue());
      for (Tag tag : PrivateCellUtil.getTags(cell)) {
        seen.add(tag.getType() + ":" + Tag.getValueAsString(tag));
      }
    }
    return seen.toString();
  }

  String callAdminService() throws Exception {
    var request = RequestConverter.buildGetServerInfoRequest();
    AdminService.newBlockingStub(channel).getServerInfo(new HBaseRpcControllerImpl(), request);
    return "ok";
  }
}
