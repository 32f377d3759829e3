variable "password" {
  type      = string
  ephemeral = true
}

resource "proxmox_realm_ldap" "corp" {
  realm   = "corp"
  server1 = "ldap.example.com"
  mode    = "ldaps"
  verify  = true
  base_dn = "ou=people,dc=example,dc=com"

  bind_dn                  = "cn=proxmox,dc=example,dc=com"
  bind_password_wo         = var.password
  bind_password_wo_version = 1

  sync_defaults_options = "scope=both,enable-new=1"
}
