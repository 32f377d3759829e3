resource "consul_node" "nas" {
  name    = "nas"
  address = "192.0.2.7"
  meta    = { external-node = "true" }
}
