resource "consul_node" "nas" {
  name    = "nas"
  address = "192.0.2.7"
  meta    = { external-node = "true" }
}

resource "consul_service" "files" {
  name = "files"
  node = consul_node.nas.name
  port = 445

  check {
    check_id = "files-port"
    name     = "SMB port"
    tcp      = "${consul_node.nas.address}:445"
    interval = "30s"
    timeout  = "2s"
  }
}
