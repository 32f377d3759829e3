data "consul_datacenters" "all" {}
