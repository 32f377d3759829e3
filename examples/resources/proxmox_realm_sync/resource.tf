resource "proxmox_realm_sync" "corp" {
  realm           = "corp"
  scope           = "both"
  remove_vanished = "acl;entry"
}
