data "consul_keys" "app" {
  key {
    name    = "db_host"
    path    = "app/db/host"
    default = "localhost"
  }
}

output "db_host" {
  value = data.consul_keys.app.var.db_host
}
