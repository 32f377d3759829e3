resource "proxmox_user_token" "monitoring" {
  user_id         = "monitoring@pve"
  token_name      = "exporter"
  expiration_date = "2035-01-01T00:00:00Z"
}

# With privilege separation, the default, the token needs grants of its own.
resource "proxmox_acl" "monitoring" {
  token_id = proxmox_user_token.monitoring.id
  role_id  = "PVEAuditor"
  path     = "/"
}
