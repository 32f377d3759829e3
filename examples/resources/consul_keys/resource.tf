resource "consul_keys" "app" {
  key {
    path   = "app/db/host"
    value  = "db.example.com"
    delete = true
  }

  key {
    path   = "app/uploads/"
    value  = ""
    delete = true
  }
}
