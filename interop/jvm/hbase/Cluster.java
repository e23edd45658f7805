import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.HRegionLocation;
import org.apache.hadoop.hbase.LocalHBaseCluster;
import org.apache.hadoop.hbase.ServerName;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.hbase.zookeeper.MiniZooKeeperCluster;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/** ZooKeeper, a master and two region servers on loopback, with one table split at "m". */
class Cluster {
  private Connection connection;

  /** Answers with the master's port. Every port takes both plain TCP and TLS. */
  String start(String folder, String keyAndCertificate, String ca, String maxRequestSize)
      throws Exception {
    Configuration conf = HBaseConfiguration.create();
    conf.set("hbase.rootdir", new File(folder, "root").toURI().toString());
    conf.set("hbase.tmp.dir", folder);
    conf.set("hadoop.tmp.dir", folder);
    conf.set("hbase.zookeeper.quorum", "127.0.0.1");
    conf.setBoolean("hbase.unsafe.stream.capability.enforce", false);
    conf.setBoolean("hbase.localcluster.assign.random.ports", true);
    conf.set("hbase.wal.provider", "filesystem");
    conf.set("hbase.ipc.max.request.size", maxRequestSize);
    conf.setInt("hbase.regionserver.handler.count", 4);
    conf.setInt("hbase.master.wait.on.regionservers.mintostart", 2);
    conf.setInt("hbase.master.init.timeout.localHBaseCluster", 90_000);
    conf.set("hbase.master.hostname", "localhost");
    conf.set("hbase.unsafe.regionserver.hostname", "localhost");
    for (String role : new String[] {"master", "regionserver"}) {
      conf.set("hbase." + role + ".ipc.address", "127.0.0.1");
      conf.setInt("hbase." + role + ".info.port", -1);
    }
    conf.setBoolean("hbase.server.netty.tls.enabled", true);
    conf.set("hbase.rpc.tls.keystore.location", keyAndCertificate);
    conf.set("hbase.rpc.tls.truststore.location", ca);

    // Lets three servers share one JVM.
    DefaultMetricsSystem.setMiniClusterMode(true);
    var zooKeeper = new MiniZooKeeperCluster(conf);
    conf.setInt("hbase.zookeeper.property.clientPort", zooKeeper.startup(new File(folder, "zk")));
    var cluster = new LocalHBaseCluster(conf, 1, 2);
    cluster.startup();

    connection = ConnectionFactory.createConnection(conf);
    try (Admin admin = connection.getAdmin()) {
      admin.balancerSwitch(false, true);
      var table = TableDescriptorBuilder.newBuilder(Tables.NAME);
      table.setColumnFamily(ColumnFamilyDescriptorBuilder.of(Tables.FAMILY));
      admin.createTable(table.build(), new byte[][] {Bytes.toBytes("m")});
    }
    return Integer.toString(cluster.getActiveMaster().getServerName().getPort());
  }

  /** Answers with the port and the name of a row's region. */
  String locate(String row) throws Exception {
    var location = find(Tables.NAME, row);
    return location.getPort() + " " + location.getRegion().getRegionNameAsString();
  }

  String locateMeta() throws Exception {
    return Integer.toString(find(TableName.META_TABLE_NAME, "").getPort());
  }

  private HRegionLocation find(TableName table, String row) throws Exception {
    try (var locator = connection.getRegionLocator(table)) {
      return locator.getRegionLocation(Bytes.toBytes(row), true);
    }
  }

  /** Moves a row's region to the other server, and answers with that server's port. */
  String move(String row) throws Exception {
    try (Admin admin = connection.getAdmin()) {
      var location = find(Tables.NAME, row);
      ServerName other =
          admin.getRegionServers().stream()
              .filter(server -> !server.equals(location.getServerName()))
              .findAny()
              .orElseThrow();
      admin.move(location.getRegion().getEncodedNameAsBytes(), other);
      return Integer.toString(other.getPort());
    }
  }
}
