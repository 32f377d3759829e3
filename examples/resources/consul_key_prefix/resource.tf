resource "consul_key_prefix" "db" {
  path_prefix = "app/db/"

  subkeys = {
    host = "db.example.com"
    port = "5432"
  }
}
