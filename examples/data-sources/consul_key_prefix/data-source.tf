data "consul_key_prefix" "db" {
  path_prefix = "app/db/"
}

output "db_host" {
  value = data.consul_key_prefix.db.subkeys["host"]
}
