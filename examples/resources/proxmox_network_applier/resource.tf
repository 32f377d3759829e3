# Destroyed last, so that it applies the removals.
resource "proxmox_network_applier" "last" {
  node_name = "pve2"
  on_create = false
}

resource "proxmox_network_linux_bond" "storage" {
  node_name = proxmox_network_applier.last.node_name
  name      = "bond1"
  slaves    = ["eno2", "eno3"]
  reload    = false
}

resource "proxmox_network_linux_bridge" "storage" {
  node_name = "pve2"
  name      = "vmbr1"
  ports     = [proxmox_network_linux_bond.storage.name]
  reload    = false
}

resource "proxmox_network_applier" "changes" {
  node_name  = "pve2"
  on_destroy = false

  lifecycle {
    replace_triggered_by = [proxmox_network_linux_bond.storage, proxmox_network_linux_bridge.storage]
  }
}
