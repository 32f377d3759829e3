# Applies SDN when the others are destroyed.
resource "proxmox_sdn_applier" "last" {
  on_create = false
}

resource "proxmox_sdn_zone_simple" "test" {
  id         = "test"
  depends_on = [proxmox_sdn_applier.last]
}

resource "proxmox_sdn_vnet" "test" {
  id   = "test0"
  zone = proxmox_sdn_zone_simple.test.id
}

resource "proxmox_sdn_applier" "all" {
  lifecycle {
    replace_triggered_by = [proxmox_sdn_zone_simple.test, proxmox_sdn_vnet.test]
  }
}
