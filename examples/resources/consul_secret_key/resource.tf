variable "db_password" {
  type      = string
  sensitive = true
  ephemeral = true
}

resource "consul_secret_key" "db_password" {
  path             = "app/db/password"
  value_wo         = var.db_password
  value_wo_version = 1
}
