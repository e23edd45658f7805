include(../protobuf.cmake)
add_protobuf_examples(hbase hbase)
